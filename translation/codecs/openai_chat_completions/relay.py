"""Chat Completions on both sides: all passes untouched, but for reasoning that the client could not keep."""

from crosswire.protocol import Json, sse
from crosswire.translation.codec import Relay
from crosswire.translation.conversation import Reasoning
from crosswire.translation.failure import Failure
from crosswire.translation.job import Job
from crosswire.translation.rules import ids, kept, tools
from crosswire.translation.rules.errors import openai_error

from . import reasoning_state
from .reply_writer import KEEP_ALIVE

_SYSTEM_ROLES = ("system", "developer")


def needs_lowering(payload: Json, job: Job) -> bool:
    messages, target = payload["messages"], job.target
    is_particular = target.full_dialect or target.call_ids != "any"  # Others may have issued odd ids themselves.
    if is_particular and not all(ids.is_accepted(call_id, job) for call_id in kept.call_ids_in(payload)):
        return True
    if not target.prefill and messages and messages[-1].get("role") == "assistant" and not messages[-1].get("prefix"):
        return True
    if target.full_dialect:
        return False
    is_system = [message.get("role") in _SYSTEM_ROLES for message in messages]
    return is_system != sorted(is_system, reverse=True) or any(
        tool.get("type") == "custom" for tool in payload.get("tools") or ()
    )


def prepare(payload: Json, job: Job) -> Json:
    if not job.context.recalled and job.target.reasoning_echo == "received":
        return payload
    return payload | {"messages": [_with_reasoning(message, job) for message in payload["messages"]]}


def _with_reasoning(message: Json, job: Job) -> Json:
    calls = message.get("tool_calls") or []
    if message.get("role") != "assistant" or not isinstance(calls, list) or not all(type(c) is dict for c in calls):
        return message
    message = message | {"tool_calls": list(calls)} if calls else dict(message)
    states: list[Reasoning] = []
    for made in calls:
        if str(made.get("id")) in job.context.recalled and isinstance(function := made.get("function"), dict):
            call = tools.read_call(made["id"], str(function.get("name")), function.get("arguments"), "messages", job)
            states += kept.recall(call.id, call.name, call.arguments, job)
    reasoning_state.echo(message, states, job)
    return message


class ChatRelay(Relay):
    _flowing = False

    def forward(self, event: Json, frame: bytes) -> None:
        if self._flowing:
            self.frames.append(frame)
        else:
            self.held.append(frame)
            if any(choice.get("finish_reason") or _says_something(choice) for choice in event.get("choices") or ()):
                self._release()

    def finish(self) -> None:
        self._release()
        self.frames.append(sse.DONE)

    def fail(self, failure: Failure) -> None:
        self.frames.append(sse.data_frame(openai_error(failure)))

    def keep_alive(self) -> None:
        self.frames.append(KEEP_ALIVE)

    def _release(self) -> None:
        self.frames += self.held
        self.held, self._flowing = [], True


def _says_something(choice: Json) -> bool:
    return any(value for name, value in (choice.get("delta") or {}).items() if name != "role")
