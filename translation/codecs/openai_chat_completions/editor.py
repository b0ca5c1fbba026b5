"""Where a Chat Completions request keeps what a provider's profile may change, third parties' fields included."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, Literal, NamedTuple

from crosswire.protocol import Json
from crosswire.translation.codecs.openai_chat_completions import editor_messages as messages
from crosswire.translation.editable import EditableBody, objects
from crosswire.translation.editor import (
    SCHEMA_IN_PROMPT,
    ImageOrDocument,
    JsonOutput,
    LimitName,
    ReasoningSwitch,
    demand_for_json,
)
from crosswire.translation.editor_images import ImageLayout
from crosswire.translation.editor_openai import SHARED_HINTS, OpenAIEditor, SharedKey

type _Key = SharedKey | LimitName | Literal[
    "reasoning_effort", "response_format", "json_schema", "schema", "verbosity", "messages", "enabled",
]  # fmt: skip
type _Path = tuple[_Key, ...]
type _Object = dict[_Key, Any]
type _Messages = list[dict[Any, Any]]  # Their keys are checked in editor_messages.py.


class _Switch(NamedTuple):
    """A third party's own field for turning reasoning off and on."""

    path: _Path
    off: object
    on: object


_SWITCHES: dict[ReasoningSwitch, _Switch] = {
    "thinking": _Switch(("thinking", "type"), off="disabled", on="enabled"),
    "enable_thinking": _Switch(("enable_thinking",), off=False, on=True),
    "chat_template": _Switch(("chat_template_kwargs", "enable_thinking"), off=False, on=True),
    "reasoning_enabled": _Switch(("reasoning", "enabled"), off=False, on=True),
}
_USUAL_LIMIT: LimitName = "max_tokens"
_OTHER_LIMIT: dict[LimitName, LimitName] = {
    "max_tokens": "max_completion_tokens",
    "max_completion_tokens": "max_tokens",
}


class ChatEditor(OpenAIEditor):
    _body: EditableBody[_Key]
    _LIMITS: ClassVar[tuple[_Path, ...]] = (("max_tokens",), ("max_completion_tokens",))
    _EFFORT: ClassVar[_Path] = ("reasoning_effort",)
    _OUTPUT_SCHEMA: ClassVar[_Path] = ("response_format", "json_schema", "schema")
    _SCHEMA_IN_TOOL: ClassVar[tuple[SharedKey, ...]] = ("function", "parameters")
    _IMAGES = ImageLayout(history="messages", image_type="image_url", text_type="text")
    _HINTS: ClassVar[tuple[_Path, ...]] = (*SHARED_HINTS, ("verbosity",))

    def rename_output_limit(self, name: LimitName | None) -> None:
        wanted = name or _USUAL_LIMIT
        if _OTHER_LIMIT[wanted] not in self._body.json:
            return
        limit = self._body.get(_OTHER_LIMIT[wanted])
        self._body.remove(_OTHER_LIMIT[wanted])
        if self._body.get(wanted) is None:
            self._body.set(wanted, to=limit)

    def other_limit_names(self) -> dict[str, LimitName]:
        return {name: other for name, other in _OTHER_LIMIT.items() if name in self._body.json}

    def needs_output_limit(self, name: LimitName | None, dropped_paths: Collection[str]) -> bool:
        return self.output_limit is None and (name or _USUAL_LIMIT) not in dropped_paths

    def add_output_limit(self, limit: int, name: LimitName | None) -> None:
        self._body.set(name or _USUAL_LIMIT, to=limit)

    @property
    def sent_effort(self) -> object:
        return self.effort or self._body.get("reasoning", "effort")

    def asks_for_reasoning(self, switch: ReasoningSwitch) -> bool | None:
        if switch in _SWITCHES:
            position = self._body.get(*_SWITCHES[switch].path)
            if position is not None:
                return bool(position != _SWITCHES[switch].off)
        if switch == "reasoning" and self._body.get("reasoning"):
            return self.sent_effort != "none" and self._body.get("reasoning", "enabled") is not False
        return super().asks_for_reasoning(switch)

    def turn_reasoning_off(self, switch: ReasoningSwitch, loss: str, *, on_by_default: bool) -> None:
        if switch in _SWITCHES:
            self._body.set(*_SWITCHES[switch].path, to=_SWITCHES[switch].off, loss=loss)
            self.set_effort(None)
        elif switch == "reasoning":
            off: _Object = {"effort": "none"}
            self._body.set("reasoning", to=off, loss=loss)
            self._body.remove("reasoning_effort")
        else:
            self.set_effort("none", loss)

    def set_reasoning_switch(self, switch: ReasoningSwitch, *, on: bool, defaults: Json) -> None:
        if switch not in _SWITCHES:
            return
        path = _SWITCHES[switch].path
        position = _SWITCHES[switch].on
        if not on:
            position = _SWITCHES[switch].off
            self.set_effort(None)
        was_set_by_client = self._body.get(path[0]) != defaults.get(path[0])
        if not was_set_by_client:
            self._body.set(*path, to=position)

    def withdraw_reasoning_off(self, switch: ReasoningSwitch, loss: str) -> None:
        if switch in _SWITCHES and self._body.get(*_SWITCHES[switch].path) == _SWITCHES[switch].off:
            self._body.remove(*_SWITCHES[switch].path, loss=loss)
            self.set_effort("none")
        elif switch == "reasoning" and self._body.get("reasoning") and not self.asks_for_reasoning(switch):
            self._body.remove("reasoning", loss=loss)
            self.set_effort("none")

    def move_effort(self, switch: ReasoningSwitch) -> None:
        """OpenRouter reads it where Responses has it."""
        if switch == "reasoning" and self._body.get("reasoning") is None:
            effort = self.effort
            self._body.remove("reasoning_effort")
            self._body.set("reasoning", "effort", to=effort)

    def drop_json_output(self, loss: str) -> None:
        if self._body.get("response_format", "type") in ("json_object", "json_schema"):
            self._body.remove("response_format", loss=loss)

    def ask_for_json_by(self, form: JsonOutput) -> None:
        asked = self._body.get("response_format", "type")
        if form == "schema" and asked == "json_object":
            any_object: _Object = {"name": "response", "schema": {"type": "object"}}
            by_schema: _Object = {"type": "json_schema", "json_schema": any_object}
            self._body.set("response_format", to=by_schema)
        elif form == "object" and asked == "json_schema":
            self._move_output_schema_to_prompt()

    def _move_output_schema_to_prompt(self) -> None:
        demand = demand_for_json(self._body.get(*self._OUTPUT_SCHEMA))
        any_object: _Object = {"type": "json_object"}
        self._body.set("response_format", to=any_object, loss=SCHEMA_IN_PROMPT)
        self._body.set("messages", to=messages.with_instruction(self._messages(), demand))

    def reasoning_signatures(self) -> Iterator[str]:
        for message in self._messages():
            yield from messages.signatures(message)

    def drop_reasoning(self, is_stale: Callable[[str], bool], loss: str) -> None:
        self._edit_each_message(lambda message: messages.without_stale_reasoning(message, is_stale), loss)

    def has_media(self, kind: ImageOrDocument) -> bool:
        return any(messages.has_media(message, kind) for message in self._messages())

    def has_misplaced_content(self) -> bool:
        return any(messages.has_misplaced_content(message) for message in self._messages())

    def sign_tool_calls(self, stand_in: str) -> None:
        self._edit_each_message(lambda message: messages.with_signed_calls(message, stand_in))

    def rename_developer_role(self) -> None:
        self._edit_each_message(messages.without_developer_role)

    def send_files_as_images(self) -> None:
        self._edit_each_message(messages.with_files_as_images)

    def merge_repeated_user_turns(self) -> None:
        self._edit_history(messages.with_user_runs_merged)

    def answer_tool_results(self) -> None:
        self._edit_history(messages.with_tool_results_answered)

    def mark_prefill(self) -> None:
        self._edit_history(messages.with_prefill_marked)

    def _messages(self) -> _Messages:
        return objects(self._body.get("messages"))

    def _edit_each_message(self, edit: Callable[[Any], Any], loss: str | None = None) -> None:
        self._body.edit_each("messages", edit, loss)

    def _edit_history(self, edit: Callable[[_Messages], _Messages]) -> None:
        history = self._messages()
        if history:
            self._body.set("messages", to=edit(history))
