"""Where a Gemini request keeps what a provider's profile may change."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, ClassVar, Literal, cast

from crosswire.protocol import Json
from crosswire.translation.editable import EditableBody, Paths, objects
from crosswire.translation.editor import (
    SCHEMA_IN_PROMPT,
    ImageOrDocument,
    JsonOutput,
    ReasoningSwitch,
    RequestEditor,
    SchemaEdit,
    demand_for_json,
)
from crosswire.translation.editor_images import Image, image_digest

from . import files, signatures
from .controls import BUDGETS

type _Key = Literal[
    "model", "stream", "alt", "labels", "serviceTier", "generationConfig", "maxOutputTokens",
    "temperature", "topP", "topK", "seed", "presencePenalty", "frequencyPenalty",
    "responseMimeType", "responseSchema", "responseJsonSchema",
    "thinkingConfig", "thinkingLevel", "thinkingBudget", "includeThoughts",
    "tools", "functionDeclarations", "name", "parametersJsonSchema",
    "toolConfig", "functionCallingConfig", "mode", "allowedFunctionNames",
    "contents", "role", "parts", "thoughtSignature", "functionCall", "functionResponse",
    "inlineData", "fileData", "text", "systemInstruction",
]  # fmt: skip
type _Path = tuple[_Key, ...]
type _Object = dict[_Key, Any]

_PATHS: Paths[_Key] = Paths()
_THINKING: _Path = ("generationConfig", "thinkingConfig")
_BUDGET: _Path = (*_THINKING, "thinkingBudget")
_OPENAPI_SCHEMA: _Path = ("generationConfig", "responseSchema")
_CALLING: _Path = ("toolConfig", "functionCallingConfig")
_SAMPLING_FIELDS: tuple[_Key, ...] = ("temperature", "topP", "topK", "presencePenalty", "frequencyPenalty")


class GeminiEditor(RequestEditor):
    _body: EditableBody[_Key]
    _LIMITS: ClassVar[tuple[_Path, ...]] = (("generationConfig", "maxOutputTokens"),)
    _EFFORT: ClassVar[_Path] = (*_THINKING, "thinkingLevel")
    _SAMPLING: ClassVar[tuple[_Path, ...]] = tuple(("generationConfig", name) for name in _SAMPLING_FIELDS)
    _OUTPUT_SCHEMA: ClassVar[_Path] = ("generationConfig", "responseJsonSchema")
    _HINTS: ClassVar[tuple[_Path, ...]] = (("labels",), ("serviceTier",), ("generationConfig", "seed"))
    _REASONING_OBJECTS: ClassVar[tuple[_Path, ...]] = (_THINKING,)

    def set_model(self, model: str) -> None:
        """The URL names the model and asks for the stream, so the body must not."""
        self._body.remove("model")
        self._body.remove("stream")
        self._body.remove("alt")

    def override(self, fields: Json) -> None:
        """A level and a budget are rejected together, so the user's own replaces the request's."""
        if _PATHS.get(fields, _BUDGET) is not None or _PATHS.get(fields, self._EFFORT) is not None:
            self.set_effort(None)
        super().override(fields)

    @property
    def effort(self) -> object:
        if self._body.get(*_BUDGET) == 0:
            return "none"
        level = self._body.get(*self._EFFORT)
        if isinstance(level, str):
            return level.lower()
        return level

    def set_effort(self, effort: str | None, loss: str | None = None) -> None:
        if effort == "none":
            self._body.remove(*self._EFFORT)
            self._body.set(*_BUDGET, to=0, loss=loss)
        elif effort:
            self._body.remove(*_BUDGET)
            self._body.set(*self._EFFORT, to=effort.upper(), loss=loss)
        else:
            self._body.remove(*_BUDGET, loss=loss)
            self._body.remove(*self._EFFORT, loss=loss)

    def move_effort(self, switch: ReasoningSwitch) -> None:
        budget = BUDGETS.get(str(self.effort))
        if switch == "budget" and budget is not None:
            self._body.remove(*self._EFFORT)
            self._body.set(*_BUDGET, to=budget)

    def drop_thinking(self, loss: str) -> None:
        self._body.remove(*_THINKING, loss=loss)

    @property
    def forces_tool_call(self) -> bool:
        return bool(self._body.get(*_CALLING, "mode") == "ANY")

    def free_tool_choice(self, loss: str) -> None:
        self._body.remove(*_CALLING, loss=loss)

    def require_any_tool(self) -> None:
        self._body.remove(*_CALLING, "allowedFunctionNames")
        self._body.set(*_CALLING, "mode", to="ANY")

    @property
    def forbids_tool_calls(self) -> bool:
        return bool(self._body.get(*_CALLING, "mode") == "NONE")

    def drop_tools(self, loss: str) -> None:
        self._body.remove("tools", loss=loss)
        self._body.remove("toolConfig")

    def keep_only_chosen_tool(self, loss: str) -> bool:
        name = self._chosen_tool_name()
        if not name:
            return False
        functions = [each for tool in self._body.objects("tools") for each in objects(tool.get("functionDeclarations"))]
        chosen = [function for function in functions if self._tool_name(function) == name]
        if chosen:
            only_tool: _Object = {"functionDeclarations": chosen}
            self._body.set("tools", to=[only_tool], loss=loss)
        return bool(chosen)

    def _chosen_tool_name(self) -> object:
        names = self._body.get(*_CALLING, "allowedFunctionNames")
        if isinstance(names, list) and len(names) == 1:
            return names[0]
        return None

    def edit_tool_schemas(self, edit: SchemaEdit, loss: str) -> None:
        def edit_functions(functions: object) -> list[_Object]:
            return [_PATHS.edited(function, ("parametersJsonSchema",), edit) for function in objects(functions)]

        self._body.edit_each("tools", lambda tool: _PATHS.edited(tool, ("functionDeclarations",), edit_functions), loss)

    def drop_json_output(self, loss: str) -> None:
        self._body.remove("generationConfig", "responseMimeType", loss=loss)
        self._body.remove(*_OPENAPI_SCHEMA)
        self._body.remove(*self._OUTPUT_SCHEMA)

    def ask_for_json_by(self, form: JsonOutput) -> None:
        if self._body.get("generationConfig", "responseMimeType") != "application/json":
            return
        schema = self._body.get(*self._OUTPUT_SCHEMA) or self._body.get(*_OPENAPI_SCHEMA)
        if form == "schema" and not schema:
            self._body.set(*self._OUTPUT_SCHEMA, to={"type": "object"})
        elif form == "object" and schema:
            self._body.remove(*self._OUTPUT_SCHEMA, loss=SCHEMA_IN_PROMPT)
            self._body.remove(*_OPENAPI_SCHEMA, loss=SCHEMA_IN_PROMPT)
            demand: _Object = {"text": demand_for_json(schema)}
            parts = self._body.objects("systemInstruction", "parts")
            self._body.set("systemInstruction", "parts", to=[*parts, demand])

    def reasoning_signatures(self) -> Iterator[str]:
        for content in self._body.objects("contents"):
            for part in _parts(content):
                if signatures.is_real(part.get("thoughtSignature")):
                    yield part["thoughtSignature"]

    def drop_reasoning(self, is_stale: Callable[[str], bool], loss: str) -> None:
        def edit_part(part: _Object) -> _Object:
            signature = part.get("thoughtSignature")
            if isinstance(signature, str) and is_stale(signature):
                return cast(_Object, signatures.unsigned(cast(Json, part)))
            return part

        def edit_content(content: _Object) -> _Object:
            return _PATHS.replaced(content, ("parts",), [edit_part(part) for part in _parts(content)])

        self._body.edit_each("contents", edit_content, loss)

    def sign_tool_calls(self, stand_in: str) -> None:
        contents: list[_Object] = []
        # One turn may be many contents, and only its first call is checked.
        for role, run in groupby(self._body.objects("contents"), lambda content: content.get("role")):
            turn = list(run)
            if role == "model":
                _sign_first_call(turn, stand_in)
            contents += turn
        self._body.set("contents", to=contents)

    def has_media(self, kind: ImageOrDocument) -> bool:
        for content in self._body.objects("contents"):
            for part in _parts(content):
                if any(files.kind_of(cast(Json, each)) == kind for each in (part, *_media_in_result(part))):
                    return True
        return False

    def images(self) -> list[Image]:
        """An image is new if it is in the last content. What a user writes after a rejection is a new content."""
        contents = self._body.objects("contents")
        found = []
        for number, content in enumerate(contents):
            for place, part in enumerate(_parts(content)):
                for image in _images_in(part):
                    found.append(Image(image_digest(image), (number, place), is_new=number == len(contents) - 1))
        return found

    def replace_earlier_images(self, is_rejected: Callable[[int], bool], marker: str, loss: str) -> None:
        contents = self._body.objects("contents")
        earlier = [_with_markers(content, is_rejected, marker) for content in contents[:-1]]
        self._body.set("contents", to=earlier + contents[-1:], loss=loss)

    def has_misplaced_content(self) -> bool:
        return any(content.get("role") not in (None, "user", "model") for content in self._body.objects("contents"))

    def move_media_out_of_results(self) -> None:
        self._body.edit_each("contents", _with_media_after_results)


def _parts(content: _Object) -> list[_Object]:
    return objects(content.get("parts"))


def _media_in_result(part: _Object) -> list[_Object]:
    return objects(_PATHS.get(part, ("functionResponse", "parts")))


def _images_in(part: _Object) -> list[_Object]:
    return [each for each in (part, *_media_in_result(part)) if files.kind_of(cast(Json, each)) == "image"]


def _with_markers(content: _Object, is_rejected: Callable[[int], bool], marker: str) -> _Object:
    """A function's response holds no text parts, so the markers for its images follow the responses."""
    parts: list[_Object] = []
    markers: list[_Object] = []
    for part in _parts(content):
        rejected = [image for image in _images_in(part) if is_rejected(image_digest(image))]
        if not rejected:
            parts.append(part)
        elif "functionResponse" in part:
            kept = [each for each in _media_in_result(part) if each not in rejected]
            parts.append(_PATHS.replaced(part, ("functionResponse", "parts"), kept or None))
            markers.append({"text": marker})
        else:
            parts.append({"text": marker})
    return _PATHS.replaced(content, ("parts",), parts + markers)


def _sign_first_call(turn: list[_Object], stand_in: str) -> None:
    for number, content in enumerate(turn):
        parts = _parts(content)
        for place, part in enumerate(parts):
            if "functionCall" not in part:
                continue
            if not part.get("thoughtSignature"):
                parts[place] = _PATHS.replaced(part, ("thoughtSignature",), stand_in)
                turn[number] = _PATHS.replaced(content, ("parts",), parts)
            return


def _with_media_after_results(content: _Object) -> _Object:
    results: list[_Object] = []
    attachments: list[_Object] = []
    others: list[_Object] = []
    for part in _parts(content):
        if "functionResponse" in part:
            attachments += _media_in_result(part)
            results.append(_PATHS.replaced(part, ("functionResponse", "parts"), None))
        else:
            others.append(part)
    if not attachments:
        return content
    return _PATHS.replaced(content, ("parts",), results + attachments + others)
