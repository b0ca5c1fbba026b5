"""What the editors of OpenAI's two protocols have in common."""

from abc import ABC
from typing import Any, ClassVar, Literal

from crosswire.protocol import Json
from crosswire.translation.editable import EditableBody, Paths, objects
from crosswire.translation.editor import RequestEditor, SchemaEdit
from crosswire.translation.rules import caching

type SharedKey = Literal[
    "cache_control", "tools", "tool_choice", "parallel_tool_calls", "type", "function", "name", "parameters",
    "temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "reasoning", "effort", "summary",
    "thinking", "stream_options", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "store", "user",
    "metadata", "safety_identifier", "service_tier", "seed", "enable_thinking", "chat_template_kwargs",
]  # fmt: skip
type _Path = tuple[SharedKey, ...]
type _Object = dict[SharedKey, Any]

SHARED_HINTS: tuple[_Path, ...] = (
    ("stream_options",),
    ("prompt_cache_key",),
    ("prompt_cache_retention",),
    ("prompt_cache_options",),
    ("store",),
    ("user",),
    ("metadata",),
    ("safety_identifier",),
    ("service_tier",),
    ("seed",),
    ("reasoning", "summary"),
    ("enable_thinking",),
    ("chat_template_kwargs",),
)
_PATHS: Paths[SharedKey] = Paths()


class OpenAIEditor(RequestEditor, ABC):
    _SAMPLING: ClassVar[tuple[_Path, ...]] = (
        ("temperature",),
        ("top_p",),
        ("top_k",),
        ("presence_penalty",),
        ("frequency_penalty",),
    )
    _REASONING_OBJECTS: ClassVar[tuple[_Path, ...]] = (("thinking",), ("reasoning",))
    _USER_IDS: ClassVar[tuple[_Path, ...]] = (("user",), ("safety_identifier",))
    _SCHEMA_IN_TOOL: ClassVar[_Path]

    @property
    def _shared(self) -> EditableBody[SharedKey]:
        """The body, typed with the keys that both protocols have."""
        return self._body

    def hints(self) -> Json:
        hints = super().hints()
        if self._shared.get("store") is not False:
            hints.pop("store", None)  # The client counts on finding this reply again.
        return hints

    def ask_for_caching(self, *, unless_marked: bool) -> None:
        if unless_marked and caching.has_markers(self.body):
            return
        self._shared.set("cache_control", to={"type": "ephemeral"})

    @property
    def forces_tool_call(self) -> bool:
        kind = self._shared.get("tool_choice", "type") or self._shared.get("tool_choice")
        return kind in ("required", "any", "function", "custom")

    def free_tool_choice(self, loss: str) -> None:
        self._shared.set("tool_choice", to="auto", loss=loss)

    def require_any_tool(self) -> None:
        self._shared.set("tool_choice", to="required")

    @property
    def forbids_tool_calls(self) -> bool:
        return bool(self._shared.get("tool_choice") == "none")

    def drop_tools(self, loss: str) -> None:
        self._shared.remove("tools", loss=loss)
        self._shared.remove("tool_choice")
        self._shared.remove("parallel_tool_calls")

    def _chosen_tool_name(self) -> object:
        return self._tool_name(self._shared.get("tool_choice"))

    def _tool_name(self, tool: _Object) -> object:
        return _PATHS.get(tool, ("function", "name")) or _PATHS.get(tool, ("name",))

    def edit_tool_schemas(self, edit: SchemaEdit, loss: str) -> None:
        self._shared.edit_each("tools", lambda tool: self._with_edited_schemas(tool, edit), loss)

    def _with_edited_schemas(self, tool: dict[Any, Any], edit: SchemaEdit) -> dict[Any, Any]:
        if isinstance(tool.get("tools"), list):  # A namespace.
            inner = [self._with_edited_schemas(each, edit) for each in objects(tool["tools"])]
            return _PATHS.replaced(tool, ("tools",), inner)
        return _PATHS.edited(tool, self._SCHEMA_IN_TOOL, edit)
