"""Where a Responses request keeps what a provider's profile may change."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal

from crosswire.translation.editable import EditableBody, objects
from crosswire.translation.editor import SCHEMA_IN_PROMPT, ImageOrDocument, JsonOutput, SchemaEdit, demand_for_json
from crosswire.translation.editor_images import ImageLayout
from crosswire.translation.editor_openai import SHARED_HINTS, OpenAIEditor, SharedKey

type _Key = SharedKey | Literal[
    "max_output_tokens", "text", "format", "schema", "verbosity", "context", "include", "client_metadata",
    "context_management", "input", "content", "output", "encrypted_content", "id", "instructions", "role",
    "previous_response_id", "conversation",
]  # fmt: skip
type _Path = tuple[_Key, ...]
type _Object = dict[_Key, Any]

_MEDIA_PARTS: dict[ImageOrDocument, str] = {"image": "input_image", "document": "input_file"}
_KNOWN_PARTS = (
    *_MEDIA_PARTS.values(), "input_text", "input_audio", "output_text", "text", "refusal", "reasoning_text",
    "encrypted_content",
)  # fmt: skip


class ResponsesEditor(OpenAIEditor):
    _body: EditableBody[_Key]
    _LIMITS: ClassVar[tuple[_Path, ...]] = (("max_output_tokens",),)
    _EFFORT: ClassVar[_Path] = ("reasoning", "effort")
    _OUTPUT_SCHEMA: ClassVar[_Path] = ("text", "format", "schema")
    _SCHEMA_IN_TOOL: ClassVar[tuple[SharedKey, ...]] = ("parameters",)
    _IMAGES = ImageLayout(history="input", image_type="input_image", text_type="input_text")
    _HINTS: ClassVar[tuple[_Path, ...]] = (
        *SHARED_HINTS,
        ("include",),
        ("text", "verbosity"),
        ("reasoning", "context"),
        ("client_metadata",),
        ("context_management",),
    )

    @property
    def all_tools(self) -> object:
        declared = [item["tools"] for item in self._body.objects("input") if "tools" in item]
        if declared:
            return [self.tools, *declared]
        return self.tools

    def edit_tool_schemas(self, edit: SchemaEdit, loss: str) -> None:
        """An item that declares tools, as a tool search's result does, holds them as a namespace does."""
        super().edit_tool_schemas(edit, loss)
        self._body.edit_each("input", lambda item: self._with_edited_schemas(item, edit), loss)

    def drop_json_output(self, loss: str) -> None:
        if self._body.get("text", "format", "type") in ("json_object", "json_schema"):
            self._body.remove("text", "format", loss=loss)

    def ask_for_json_by(self, form: JsonOutput) -> None:
        asked = self._body.get("text", "format", "type")
        if form == "schema" and asked == "json_object":
            by_schema: _Object = {"type": "json_schema", "name": "response", "schema": {"type": "object"}}
            self._body.set("text", "format", to=by_schema)
        elif form == "object" and asked == "json_schema":
            demand = demand_for_json(self._body.get(*self._OUTPUT_SCHEMA))
            any_object: _Object = {"type": "json_object"}
            self._body.set("text", "format", to=any_object, loss=SCHEMA_IN_PROMPT)
            self._begin_input_with(demand)

    def move_instructions_to_history(self) -> None:
        """Not in a history that the provider holds: a message would stay in it, and instructions last one turn."""
        continues_held_history = self._body.get("previous_response_id") or self._body.get("conversation")
        if continues_held_history or self._body.get("store") is not False:
            return
        instructions = self._body.get("instructions")
        if instructions and isinstance(instructions, str) and isinstance(self._body.get("input"), str | list):
            self._begin_input_with(instructions)
            self._body.remove("instructions")

    def _begin_input_with(self, instruction: str) -> None:
        items = self._body.get("input")
        if isinstance(items, str):
            items = [_message("user", items)]
        self._body.set("input", to=[_message("developer", instruction), *objects(items)])

    def reasoning_signatures(self) -> Iterator[str]:
        for item in self._body.objects("input"):
            if _is_reasoning(item):
                yield _signature(item)

    def drop_reasoning(self, is_stale: Callable[[str], bool], loss: str) -> None:
        def unless_stale(item: _Object) -> _Object | None:
            if _is_reasoning(item) and is_stale(_signature(item)):
                return None
            return item

        self._body.edit_each("input", unless_stale, loss)

    def has_media(self, kind: ImageOrDocument) -> bool:
        return _MEDIA_PARTS[kind] in self._part_types()

    def has_misplaced_content(self) -> bool:
        return any(kind not in _KNOWN_PARTS for kind in self._part_types())

    def _part_types(self) -> Iterator[object]:
        for item in self._body.objects("input"):
            parts: list[_Object] = objects(item.get("content") or item.get("output"))
            for part in parts:
                yield part.get("type")


def _message(role: str, text: str) -> _Object:
    return {"type": "message", "role": role, "content": text}


def _is_reasoning(item: _Object) -> bool:
    """A compaction item is encrypted too, but it is history and must stay."""
    return item.get("type") == "reasoning"


def _signature(item: _Object) -> str:
    return str(item.get("encrypted_content") or item.get("id") or item.get("content") or "")
