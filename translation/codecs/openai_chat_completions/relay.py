"""Chat Completions on both sides: all passes untouched, but for reasoning that the client could not keep."""

from crosswire.protocol import Json, jsonio, sse
from crosswire.translation.codec import Relay
from crosswire.translation.conversation import Reasoning
from crosswire.translation.events import Block, Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.rules import ids, saved_reasoning, tools
from crosswire.translation.rules.errors import openai_error

from . import reasoning_state
from .reply_writer import KEEP_ALIVE

_SYSTEM_ROLES = ("system", "developer")


def needs_lowering(payload: Json, exchange: ExchangeState) -> bool:
    messages, target = payload["messages"], exchange.target
    is_particular = target.full_dialect or target.call_ids != "any"  # Others may have issued odd ids themselves.
    if is_particular and not all(
        ids.is_accepted(call_id, exchange) for call_id in saved_reasoning.call_ids_in(payload)
    ):
        return True
    if not target.prefill and messages and messages[-1].get("role") == "assistant" and not messages[-1].get("prefix"):
        return True
    has_custom = any(tool.get("type") == "custom" for tool in payload.get("tools") or ())
    if has_custom and not (target.full_dialect and target.custom_tools):
        return True
    if target.full_dialect and target.late_system:
        return False
    is_system = [message.get("role") in _SYSTEM_ROLES for message in messages]
    # A chat template that takes no late system message takes no second one either.
    return is_system != sorted(is_system, reverse=True) if target.late_system else any(is_system[1:])


def prepare(payload: Json, exchange: ExchangeState) -> Json:
    if not exchange.context.recalled and exchange.target.reasoning_echo == "received":
        return payload
    return payload | {"messages": [_with_reasoning(message, exchange) for message in payload["messages"]]}


def _with_reasoning(message: Json, exchange: ExchangeState) -> Json:
    calls = message.get("tool_calls") or []
    if message.get("role") != "assistant" or not isinstance(calls, list) or not all(type(c) is dict for c in calls):
        return message
    message = message | {"tool_calls": list(calls)} if calls else dict(message)
    states: list[Reasoning] = []
    for made in calls:
        if str(made.get("id")) in exchange.context.recalled and isinstance(function := made.get("function"), dict):
            call = tools.read_call(
                made["id"], str(function.get("name")), function.get("arguments"), "messages", exchange
            )
            states += saved_reasoning.recall(call.id, call.name, call.arguments, exchange)
    reasoning_state.echo(message, states, exchange)
    return message


def hides_usage(exchange: ExchangeState) -> bool:
    """Whether the provider is asked for a usage chunk that the client did not ask for."""
    if not (exchange.target.needs_usage and exchange.payload.get("stream")):
        return False
    options = exchange.payload.get("stream_options")
    return not (isinstance(options, dict) and options.get("include_usage"))


class ChatRelay(Relay):
    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress, exchange)
        self._flowing = False
        self._plain = False  # Flowing, and the event at hand names no call.
        self._hides_usage = hides_usage(exchange)
        self._calls: set[Block] = set()
        self._named: list[tuple[str, bool]] = []  # For each of the event's `tool_calls`: its id, and if it is new.

    def call(self, block: Block) -> None:
        if not self.exchange.target.full_dialect:
            if is_new := block not in self._calls:
                self._calls.add(block)
                block.call_id = ids.for_relay(block.call_id, self.exchange)
            self._named.append((block.call_id, is_new))
            self._plain = False

    def whole(self, payload: Json, body: bytes) -> bytes:
        return super().whole(payload, jsonio.dumps(payload) if self._put_ids(payload, "message") else body)

    def forward(self, event: Json, frame: bytes) -> None:
        if self._hides_usage and event.get("usage") and not event.get("choices"):
            return
        if self._plain:
            self.frames.append(frame)
            return
        self.held.append(sse.data_frame(event) if self._put_ids(event, "delta") else frame)
        if self._flowing or any(
            choice.get("finish_reason") or _says_something(choice) for choice in event.get("choices") or ()
        ):
            self._release()

    def _put_ids(self, payload: Json, holder: str) -> bool:
        """Whether any had to change."""
        named, self._named, changed = self._named, [], False
        said = (choice.get(holder) or {} for choice in payload.get("choices") or () if not choice.get("index"))
        calls = (call for each in said for call in each.get("tool_calls") or ())
        for (call_id, is_new), call in zip(named, calls, strict=False):
            if (is_new or call.get("id")) and call.get("id") != call_id:
                call["id"], changed = call_id, True
        return changed

    def finish(self) -> None:
        self._release()
        self.frames.append(sse.DONE)

    def fail(self, failure: Failure) -> None:
        self.frames.append(sse.data_frame(openai_error(failure)))

    def keep_alive(self) -> None:
        self.frames.append(KEEP_ALIVE)

    def _release(self) -> None:
        self.frames += self.held
        self.held, self._flowing, self._plain = [], True, True


def _says_something(choice: Json) -> bool:
    return any(value for name, value in (choice.get("delta") or {}).items() if name != "role")
