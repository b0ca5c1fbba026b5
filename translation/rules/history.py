"""Puts a history in the one order that every provider accepts.

Each step looks only backwards and within a turn, so what was sent for earlier turns never changes.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

from crosswire.protocol import Json, jsonio
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text, Turn, drained
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.prefix import PrefixMismatch

NO_RESULT = "The call was interrupted and has no result."
GO_ON = "Continue."


def repair(conversation: Conversation, exchange: ExchangeState) -> None:
    """Afterwards an assistant's turn is one turn, and the next turn begins with one result for each of its calls."""
    has_prefix = exchange.prefix.length > 0
    if has_prefix and not (conversation.turns and conversation.turns[0].role == "assistant"):
        raise PrefixMismatch  # The prefix's last round goes on, or a summary has replaced it.
    conversation.system += exchange.prefix.declared.system
    history = _History(exchange)
    for turn in drained(conversation.turns):
        if turn.role == "assistant":
            history.add_assistant_parts(turn.parts)
        elif turn.role == "system" and history.is_empty and not has_prefix:
            conversation.system += _texts_only(turn.parts)
        else:
            history.add_other_turn(turn)
    conversation.ends_with_answer = history.is_answered
    history.end_round()
    turns = history.turns
    if has_prefix and not turns:
        raise PrefixMismatch  # The request's last turn is within the prefix.
    conversation.system = [text for text in conversation.system if text.text.strip()]
    if not turns and not conversation.system:
        raise bad_request(exchange.client.history_field, "the conversation is empty")
    if not turns or (turns[-1].role == "assistant" and not exchange.target.prefill):
        turns.append(Turn("user", [Text(GO_ON)]))
    conversation.turns = turns
    conversation.calls_by_turn = history.calls_by_turn
    conversation.has_media = history.has_media


def joined(parts: Sequence[Part]) -> str:
    return "\n\n".join([part.text for part in parts if type(part) is Text])


def result_text(result: Result) -> str:
    """For the protocols that have no error flag."""
    text = joined(result.content)
    if result.is_error:
        return f"Error: {text}"
    return text


def stand_in(kind: str, item: Json, path: str, exchange: ExchangeState) -> Text:
    """What a vendor's own tool did cannot be replayed to another, but the model may still read of it."""
    exchange.losses.add(path, f"the provider has no {kind}, so it is shown as text")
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


class _History:
    """Built in rounds. A round is one assistant turn, and all that comes before the next."""

    def __init__(self, exchange: ExchangeState) -> None:
        self.turns: list[Turn] = []
        self.calls_by_turn: list[list[Call]] = []
        self.has_media = False
        self._exchange = exchange
        self._begin_round()

    def _begin_round(self) -> None:
        self._assistant_parts: list[Part] = []
        self._calls: list[Call] = []
        self._answered_next: dict[str, Call] = {}  # The call that the next result with that id belongs to.
        self._answered_later: dict[str, deque[Call]] = {}  # Some providers give several calls one id.
        self._other_turns: list[Turn] = []
        self.is_answered = False

    @property
    def is_empty(self) -> bool:
        return not (self.turns or self._assistant_parts or self.is_answered)

    def add_assistant_parts(self, parts: list[Part]) -> None:
        if self.is_answered:
            self.end_round()
        for part in parts:
            if type(part) is Text:
                if not part.text.strip():
                    continue
            elif type(part) is Call:
                self._calls.append(part)
                if self._answered_next.setdefault(part.id, part) is not part:
                    self._answered_later.setdefault(part.id, deque()).append(part)
            elif type(part) is Media:
                raise bad_request(part.path, "this provider takes no image or file in an assistant's message")
            self._assistant_parts.append(part)

    def add_other_turn(self, turn: Turn) -> None:
        parts: list[Part] = []
        for part in turn.parts:
            if type(part) is Result:
                self.is_answered = True
                parts += self._place_result(part)
            elif self._is_kept(part):
                parts.append(part)
        if not parts:
            return
        self.is_answered = True
        if turn.role == "system":
            self._other_turns.append(_late_system(parts, self._exchange))
        else:
            self._other_turns.append(Turn("user", parts))

    def end_round(self) -> None:
        assistant_parts = self._assistant_parts
        if assistant_parts and type(assistant_parts[-1]) is Reasoning:
            assistant_parts = _with_reasoning_in_place(assistant_parts)
        if assistant_parts:
            self.turns.append(Turn("assistant", assistant_parts))
        others = self._other_turns
        if self._calls:
            self.calls_by_turn.append(self._calls)
            answers: list[Part] = [call.result or self._missing_result(call) for call in self._calls]
            if others and others[0].role == "user":
                answers += others.pop(0).parts
            self.turns.append(Turn("user", answers))
        self.turns += others
        self._begin_round()

    def _is_kept(self, part: Part) -> bool:
        """All but blank text is kept. This also notes whether the history has media."""
        if type(part) is Text:
            return bool(part.text.strip())
        self.has_media |= type(part) is Media
        return True

    def _place_result(self, result: Result) -> Sequence[Part]:
        """Gives what must be shown as text instead, if the result has no call."""
        result.content = [part for part in result.content if self._is_kept(part)]
        call = self._answered_next.get(result.call_id)
        if call is None:
            self._exchange.losses.add("history", "a tool result with no call before it is shown as text")
            return [Text(f"[Result of tool call {result.call_id}]"), *result.content]
        later_calls = self._answered_later.get(result.call_id)
        if later_calls:
            self._answered_next[result.call_id] = later_calls.popleft()
        if call.result:
            call.result.content += result.content
            call.result.is_error |= result.is_error
        else:
            call.result = result
        return ()

    def _missing_result(self, call: Call) -> Result:
        self._exchange.losses.add("history", "a tool call with no result was given an error result")
        call.result = Result(call.id, [Text(NO_RESULT)], is_error=True)
        return call.result


def _with_reasoning_in_place(parts: list[Part]) -> list[Part]:
    """Providers demand that reasoning lead to something. Alone it is dropped, and at the end it moves to the front."""
    end = len(parts)
    while end and type(parts[end - 1]) is Reasoning:
        end -= 1
    if end == 0:
        return []
    return parts[end:] + parts[:end]


def _texts_only(parts: list[Part]) -> list[Text]:
    for part in parts:
        if type(part) is Media:
            raise bad_request(part.path, "this provider takes no image or file in a system message")
    return [part for part in parts if type(part) is Text]


def _late_system(parts: list[Part], exchange: ExchangeState) -> Turn:
    target = exchange.target
    has_role = exchange.provider.has_system_role and target.full_dialect and target.late_system
    if has_role and all(type(part) is Text for part in parts):
        return Turn("system", parts)
    for part in parts:
        if type(part) is Text:
            part.text = f"<system-message>\n{part.text}\n</system-message>"
    return Turn("user", parts)
