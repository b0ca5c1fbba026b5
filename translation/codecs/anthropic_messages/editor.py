"""Where a Messages request keeps what a provider's profile may change."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal

from crosswire.protocol import Json
from crosswire.translation.editable import EditableBody, Paths, objects
from crosswire.translation.editor import (
    SCHEMA_IN_PROMPT,
    ImageOrDocument,
    JsonOutput,
    ReasoningSwitch,
    RequestEditor,
    SchemaEdit,
    ThinkingMode,
    demand_for_json,
)
from crosswire.translation.editor_images import ImageLayout

type _Key = Literal[
    "max_tokens", "temperature", "top_p", "top_k", "metadata", "service_tier", "diagnostics", "safeguards",
    "context_management", "edits", "output_config", "effort", "format", "schema", "output_format",
    "thinking", "type", "budget_tokens", "display", "block_binding",
    "tools", "name", "input_schema", "strict", "tool_choice", "disable_parallel_tool_use",
    "messages", "role", "content", "signature", "data", "user_id", "system", "text",
]  # fmt: skip
type _Path = tuple[_Key, ...]
type _Object = dict[_Key, Any]

_PATHS: Paths[_Key] = Paths()
_VENDOR_FIELDS: tuple[_Path, ...] = (
    ("context_management",),
    ("diagnostics",),
    ("safeguards",),
    ("thinking", "block_binding"),
)
_THINKING_MODES: dict[str, ThinkingMode] = {"disabled": "off", "enabled": "budget", "adaptive": "adaptive"}
_THINKING_BLOCKS = ("thinking", "redacted_thinking")
_KNOWN_BLOCKS = (*_THINKING_BLOCKS, "text", "image", "document", "search_result", "compaction", "container_upload")
_TOOL_BLOCK_ENDINGS = ("tool_use", "tool_result", "tool_reference", "tool_addition")


class MessagesEditor(RequestEditor):
    _body: EditableBody[_Key]
    _LIMITS: ClassVar[tuple[_Path, ...]] = (("max_tokens",),)
    _EFFORT: ClassVar[_Path] = ("output_config", "effort")
    _SAMPLING: ClassVar[tuple[_Path, ...]] = (("temperature",), ("top_p",), ("top_k",))
    _OUTPUT_SCHEMA: ClassVar[_Path] = ("output_config", "format", "schema")
    _IMAGES = ImageLayout(history="messages", image_type="image", text_type="text")
    _HINTS: ClassVar[tuple[_Path, ...]] = (("metadata",), ("service_tier",), ("thinking", "display"), *_VENDOR_FIELDS)
    _USER_IDS: ClassVar[tuple[_Path, ...]] = (("metadata", "user_id"),)
    _REASONING_OBJECTS: ClassVar[tuple[_Path, ...]] = (("thinking",), ("output_config",))

    def drop_vendor_fields(self, loss: str) -> None:
        for path in _VENDOR_FIELDS:
            self._body.remove(*path, loss=loss)

    def drop_negative_output_limit(self, default: int) -> None:
        if (self.output_limit or 0) < 0:
            self._body.set("max_tokens", to=default)

    def drop_clashing_sampling(self) -> None:
        if self._body.get("temperature") is not None:
            self._body.remove("top_p", loss="the model takes temperature or top_p, not both")

    def asks_for_reasoning(self, switch: ReasoningSwitch) -> bool | None:
        """The effort does not tell, since Messages also applies it to a reply without thinking."""
        if self.thinking_mode is None:
            return None
        return self.thinking_mode != "off"

    def turn_reasoning_off(self, switch: ReasoningSwitch, loss: str, *, on_by_default: bool) -> None:
        self.drop_thinking(loss)
        if on_by_default:
            self._body.set("thinking", "type", to="disabled", loss=loss)
            self.set_effort(None)

    @property
    def thinking_mode(self) -> ThinkingMode | None:
        kind = self._body.get("thinking", "type")
        if kind is None:
            return None
        return _THINKING_MODES.get(str(kind), "other")

    @property
    def thinking_budget(self) -> int | None:
        budget = self._body.get("thinking", "budget_tokens")
        if isinstance(budget, int):
            return budget
        return None

    def sets_thinking(self, fields: Json) -> bool:
        return _PATHS.get(fields, ("thinking",)) is not None

    def set_thinking_budget(self, tokens: int, loss: str) -> None:
        self._body.set("thinking", "budget_tokens", to=tokens, loss=loss)

    def think_adaptively(self, loss: str) -> None:
        self._body.set("thinking", "type", to="adaptive")
        self._body.remove("thinking", "budget_tokens", loss=loss)
        if not self._body.get("thinking", "display"):
            self._body.set("thinking", "display", to="summarized")  # A budget implies that the thinking is shown.

    def think_between_tools(self, loss: str) -> None:
        thinking: _Object = {"type": "between_tools"}
        self._body.set("thinking", to=thinking, loss=loss)

    def drop_thinking(self, loss: str) -> None:
        self._body.remove("thinking", loss=loss)
        # A request that clears old thinking is rejected unless it has thinking on.
        edits = self._body.objects("context_management", "edits")
        if edits:
            others = [edit for edit in edits if not str(edit.get("type")).startswith("clear_thinking")]
            self._body.set("context_management", "edits", to=others or None, loss=loss)

    def is_in_unthinking_tool_loop(self) -> bool:
        """A loop has thinking if any of its replies does, since only the first one has to."""
        in_loop = False
        for message in reversed(self._body.objects("messages")):
            if message.get("role") != "assistant":
                continue
            kinds = _block_types(message)
            if "tool_use" not in kinds:
                break
            if "thinking" in kinds or "redacted_thinking" in kinds:
                return False
            in_loop = True
        return in_loop

    @property
    def forces_tool_call(self) -> bool:
        return self._body.get("tool_choice", "type") in ("any", "tool")

    def free_tool_choice(self, loss: str) -> None:
        self._set_tool_choice("auto", loss)

    def require_any_tool(self) -> None:
        self._set_tool_choice("any", loss=None)

    def _set_tool_choice(self, kind: Literal["auto", "any"], loss: str | None) -> None:
        choice: _Object = {"type": kind}
        one_call_only = self._body.get("tool_choice", "disable_parallel_tool_use")
        if one_call_only is not None:
            choice["disable_parallel_tool_use"] = one_call_only
        self._body.set("tool_choice", to=choice, loss=loss)

    @property
    def forbids_tool_calls(self) -> bool:
        return bool(self._body.get("tool_choice", "type") == "none")

    def drop_tools(self, loss: str) -> None:
        self._body.remove("tools", loss=loss)
        self._body.remove("tool_choice")

    def _chosen_tool_name(self) -> object:
        return self._body.get("tool_choice", "name")

    def edit_tool_schemas(self, edit: SchemaEdit, loss: str) -> None:
        self._body.edit_each("tools", lambda tool: _PATHS.edited(tool, ("input_schema",), edit), loss)

    def edit_strict_tool_schemas(self, edit: Callable[[Json], Json | None], loss: str) -> None:
        def edit_tool(tool: _Object) -> _Object:
            if not tool.get("strict") or not isinstance(tool.get("input_schema"), dict):
                return tool
            schema = edit(tool["input_schema"])
            if schema is None:
                return _PATHS.replaced(tool, ("strict",), None)
            return _PATHS.replaced(tool, ("input_schema",), schema)

        self._body.edit_each("tools", edit_tool, loss)

    def drop_json_output(self, loss: str) -> None:
        self._body.remove("output_config", "format", loss=loss)
        self._body.remove("output_format", loss=loss)  # Its name while it was in beta.

    def ask_for_json_by(self, form: JsonOutput) -> None:
        schema = self._body.get(*self._OUTPUT_SCHEMA) or self._body.get("output_format", "schema")
        if form != "object" or not schema:
            return
        self.drop_json_output(SCHEMA_IN_PROMPT)
        system = self._body.get("system") or []
        if isinstance(system, str):
            system = [_text_block(system)]
        self._body.set("system", to=[*objects(system), _text_block(demand_for_json(schema))])

    def reasoning_signatures(self) -> Iterator[str]:
        for message in self._body.objects("messages"):
            for block in _blocks(message):
                if block.get("type") in _THINKING_BLOCKS:
                    yield _signature(block)

    def drop_reasoning(self, is_stale: Callable[[str], bool], loss: str) -> None:
        def is_wanted(block: _Object) -> bool:
            return block.get("type") not in _THINKING_BLOCKS or not is_stale(_signature(block))

        def without_stale(message: _Object) -> _Object | None:
            blocks = _blocks(message)
            wanted = [block for block in blocks if is_wanted(block)]
            if len(wanted) == len(blocks):
                return message
            if not wanted:
                return None
            return _PATHS.replaced(message, ("content",), wanted)

        self._body.edit_each("messages", without_stale, loss)

    def has_media(self, kind: ImageOrDocument) -> bool:
        return kind in self._all_block_types()

    def has_misplaced_content(self) -> bool:
        for kind in self._all_block_types():
            if kind not in _KNOWN_BLOCKS and not str(kind).endswith(_TOOL_BLOCK_ENDINGS):
                return True
        return False

    def _all_block_types(self) -> Iterator[object]:
        for message in self._body.objects("messages"):
            for block in _blocks(message):
                yield block.get("type")
                if block.get("type") == "tool_result":
                    yield from _block_types(block)

    def add_reasoning_to_tool_calls(self) -> None:
        if self.thinking_mode != "off":
            self._body.edit_each("messages", _with_thinking_block)


def _text_block(text: str) -> _Object:
    return {"type": "text", "text": text}


def _blocks(holder: _Object) -> list[_Object]:
    return objects(holder.get("content"))


def _block_types(holder: _Object) -> list[object]:
    return [block.get("type") for block in _blocks(holder)]


def _signature(block: _Object) -> str:
    return str(block.get("signature") or block.get("data") or block.get("thinking") or "")


def _with_thinking_block(message: _Object) -> _Object:
    kinds = _block_types(message)
    if "tool_use" not in kinds or "thinking" in kinds:
        return message
    empty: _Object = {"type": "thinking", "thinking": "", "signature": ""}
    return _PATHS.replaced(message, ("content",), [empty, *message["content"]])
