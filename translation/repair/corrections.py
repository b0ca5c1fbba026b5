"""What a relay must change in the provider's own events, once a reply has needed repair."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosswire.protocol import Json
from crosswire.translation.events import Block, Ending

type TextField = tuple[Json, str]  # An object, and the name under which it holds text.


@dataclass(frozen=True, slots=True)
class Corrections:
    markup: list[str]  # The stretches of text that became calls, in order.
    calls_sent: int  # The client has had this many of the provider's calls already.
    given_calls: list[Block]  # The rest of the provider's calls, in order.
    found_calls: list[Block]  # Those that were in the text.
    ending: Ending | None

    def remove_markup(self, fields: Sequence[TextField]) -> str:
        """The fields hold the pieces of one text. Put the text without its markup in the first, and return it."""
        pieces = [holder[name] for holder, name in fields]
        text = "".join(pieces)
        end = len(text)
        kept = []
        for markup in reversed(self.markup):
            start = text.rfind(markup, 0, end)
            if start >= 0:
                kept.append(text[start + len(markup) : end])
                end = start
        if not kept:
            return text
        text = text[:end] + "".join(reversed(kept))
        for holder, name in fields:
            holder[name] = ""
        holder, name = fields[0]
        holder[name] = text
        return text

    def calls(self, originals: Sequence[Json]) -> list[tuple[Block, Json]]:
        """The calls to write, each with the provider's own object for it, whose other fields are to be kept."""
        known = dict(zip(self.given_calls, originals, strict=False))
        whole = [call for call in self.given_calls + self.found_calls if call.is_shown and not call.truncated]
        whole.sort(key=lambda call: call.index)
        return [(call, known.get(call, {})) for call in whole]
