"""Puts a history in the one order that every provider accepts.

Each step looks only backwards and within a turn, so what was sent for earlier turns never changes.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from crosswire.protocol import ANTHROPIC, Json, jsonio
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text, Turn
from crosswire.translation.failure import refusal
from crosswire.translation.job import Job

NO_RESULT = "The call was interrupted and has no result."
GO_ON = "Continue."


def repair(conversation: Conversation, job: Job) -> None:
    """Afterwards an assistant's turn is one turn, and one result for each of its calls leads the next."""
    turns: list[Turn] = []
    said: list[Part] = []
    heard: list[Turn] = []
    for turn in conversation.turns:
        turn.parts = [part for part in turn.parts if type(part) is not Text or has_words(part.text)]
        if turn.role == "assistant":
            if heard:
                turns += _round(said, heard, job)
                said, heard = [], []
            said += turn.parts
        elif turn.role == "system" and not (turns or said or heard):
            conversation.system += texts_only(turn.parts, "a system message")
        elif turn.parts:
            heard.append(turn)
    turns += _round(said, heard, job)
    conversation.system = [text for text in conversation.system if has_words(text.text)]
    if not turns and not conversation.system:
        raise refusal("input" if "messages" not in job.payload else "messages", "the conversation is empty")
    if not turns or (turns[-1].role == "assistant" and not job.target.prefill):
        turns.append(Turn("user", [Text(GO_ON)]))
    conversation.turns = turns


def has_words(text: str) -> bool:
    return bool(text) and not text.isspace()


def joined(parts: Iterable[Part]) -> str:
    return "\n\n".join([part.text for part in parts if type(part) is Text])


def result_text(result: Result) -> str:
    """For the protocols that have no error flag."""
    text = joined(result.content)
    return f"Error: {text}" if result.is_error else text


def texts_only(parts: Iterable[Part], holder: str) -> list[Text]:
    for part in parts:
        if type(part) is Media:
            raise refusal(part.path, f"this provider takes no image or file in {holder}")
    return [part for part in parts if type(part) is Text]


def stand_in(kind: str, item: Json, path: str, job: Job) -> Text:
    """What a vendor's own tool did cannot be replayed to another, but the model may still read of it."""
    job.losses.add(path, f"the provider has no {kind}, so it is shown as text")
    return Text(f"[{kind}] {jsonio.dumps_text(_readable(item))}")


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64":
        return "[file omitted]"
    skipped = ("encrypted_", "internal_", "cache_control")
    return {key: _readable(item) for key, item in value.items() if item is not None and not key.startswith(skipped)}


def _round(said: list[Part], heard: list[Turn], job: Job) -> list[Turn]:
    """One assistant turn, and all that comes before the next."""
    turns: list[Turn] = []
    calls = [part for part in said if type(part) is Call]
    if said := _in_order(said):
        turns.append(Turn("assistant", said))
    results = _Results(calls)
    rest: list[Turn] = []
    for turn in heard:
        parts: list[Part] = []
        for part in turn.parts:
            if type(part) is not Result:
                parts.append(part)
            elif not results.take(part):
                job.losses.add("history", "a tool result with no call before it is shown as text")
                parts += [Text(f"[Result of tool call {part.call_id}]"), *part.content]
        if parts:
            rest.append(_late_system(parts, job) if turn.role == "system" else Turn("user", parts))
    if calls:
        answers = results.in_order(job)
        if rest and rest[0].role == "user":
            answers += rest.pop(0).parts
        turns.append(Turn("user", answers))
    return turns + rest


def _in_order(said: list[Part]) -> list[Part]:
    """Reasoning must lead to something: alone it is dropped, and at the end it moves to the front."""
    end = len(said)
    while end and type(said[end - 1]) is Reasoning:
        end -= 1
    texts_only(said, "an assistant's message")
    return said[end:] + said[:end] if end else []


def _late_system(parts: list[Part], job: Job) -> Turn:
    has_role = job.target.full_dialect and job.target.late_system and job.provider != ANTHROPIC
    if has_role and all(type(part) is Text for part in parts):
        return Turn("system", parts)
    for part in parts:
        if type(part) is Text:
            part.text = f"<system-message>\n{part.text}\n</system-message>"
    return Turn("user", parts)


class _Results:
    """Pairs results with one turn's calls. Some providers give several calls one id."""

    def __init__(self, calls: list[Call]) -> None:
        self._results: list[Result | None] = [None] * len(calls)
        self._places: defaultdict[str, deque[int]] = defaultdict(deque)
        for place, call in enumerate(calls):
            self._places[call.id].append(place)

    def take(self, result: Result) -> bool:
        result.content = [part for part in result.content if type(part) is not Text or has_words(part.text)]
        places = self._places.get(result.call_id)
        if not places:
            return False
        place = places.popleft() if len(places) > 1 else places[0]
        if earlier := self._results[place]:
            earlier.content += result.content
            earlier.is_error |= result.is_error
        else:
            self._results[place] = result
        return True

    def in_order(self, job: Job) -> list[Part]:
        if not all(self._results):
            job.losses.add("history", "a tool call with no result was given an error result")
        return [result or Result("", [Text(NO_RESULT)], is_error=True) for result in self._results]
