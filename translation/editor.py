"""Edits a request that is already in a provider's protocol.

A provider's profile decides what its model takes. The editor knows where the protocol keeps each thing, so that the
profile's rules need not. An edit that only some protocols can need does nothing here, and their editors override it.
"""

# The empty methods are defaults, not forgotten abstract methods.
# ruff: noqa: B027

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, Literal

from crosswire.protocol import Json, jsonio
from crosswire.translation.editable import EditableBody, Paths, merged, objects
from crosswire.translation.editor_images import Image, ImageLayout
from crosswire.translation.losses import Losses

type Path = tuple[str, ...]
type LimitName = Literal["max_tokens", "max_completion_tokens"]
type ReasoningSwitch = Literal[
    "effort", "thinking", "enable_thinking", "chat_template", "reasoning", "reasoning_enabled", "budget"
]
type ThinkingMode = Literal["off", "budget", "adaptive", "other"]
type JsonOutput = Literal["object", "schema"]
type ImageOrDocument = Literal["image", "document"]
type SchemaEdit = Callable[[Any], Any]

_PATHS: Paths[str] = Paths()
SCHEMA_IN_PROMPT = "the provider enforces no schema, so the prompt asks for it"


def demand_for_json(schema: object) -> str:
    return f"Answer with one JSON object that follows this JSON Schema: {jsonio.dumps_text(schema)}"


class RequestEditor(ABC):
    """`body` is the request as edited so far. The one that was given is never changed."""

    # Where the protocol keeps things. Each editor types these with its own keys.
    _LIMITS: ClassVar[tuple[Path, ...]]
    _EFFORT: ClassVar[Path]
    _SAMPLING: ClassVar[tuple[Path, ...]]
    _OUTPUT_SCHEMA: ClassVar[Path]
    # Fields that tune or label a request. Without one, the question is still the same.
    _HINTS: ClassVar[tuple[Path, ...]]
    _USER_IDS: ClassVar[tuple[Path, ...]] = ()
    _IMAGES: ClassVar[ImageLayout | None] = None
    # Objects that hold reasoning controls. One may also hold the output format, as Messages' `output_config` does.
    _REASONING_OBJECTS: ClassVar[tuple[Path, ...]]

    def __init__(self, body: Json, losses: Losses) -> None:
        self._body: EditableBody[Any] = EditableBody(body, losses)

    @property
    def body(self) -> Json:
        return self._body.json

    def set_model(self, model: str) -> None:
        self._body.set("model", to=model)

    # Fields that a user or a preset names.

    def add_defaults(self, fields: Json) -> None:
        self._body.json = merged(fields, self.body)

    def override(self, fields: Json) -> None:
        self._body.json = merged(self.body, fields)

    def drop_field(self, dotted_path: str, loss: str) -> None:
        self._body.remove(*dotted_path.split("."), loss=loss)

    def drop_vendor_fields(self, loss: str) -> None:
        """Drop what only the protocol's own vendor takes."""

    def hints(self) -> Json:
        """Return the fields that the request could do without, by dotted path."""
        return self._present((*self._SAMPLING, *self._HINTS))

    def sampling_controls(self) -> Json:
        return self._present(self._SAMPLING)

    def reasoning_objects(self) -> Json:
        """Return the objects that can be dropped whole to say nothing about reasoning, by dotted path."""
        found = self._present(self._REASONING_OBJECTS)
        if self._body.get(*self._OUTPUT_SCHEMA[:-1]) is not None:
            found.pop(self._OUTPUT_SCHEMA[0], None)
        return found

    def _present(self, paths: tuple[Path, ...]) -> Json:
        """A null counts, since a server that does not know the field rejects that too."""
        return {".".join(path): self._body.get(*path) for path in paths if self._body.has(*path)}

    @property
    def is_streamed(self) -> bool:
        return self._body.get("stream") is True

    def user_ids(self) -> Json:
        """Return the labels of the end user, by dotted path."""
        return {path: user for path, user in self._present(self._USER_IDS).items() if user is not None}

    def set_field(self, dotted_path: str, value: object, loss: str) -> None:
        self._body.set(*dotted_path.split("."), to=value, loss=loss)

    # The output limit.

    @property
    def output_limit(self) -> int | None:
        """The highest, if the request gives it under more than one name."""
        highest = None
        for path in self._LIMITS:
            limit = self._body.get(*path)
            if isinstance(limit, int) and (highest is None or limit > highest):
                highest = limit
        return highest

    def lower_output_limit(self, maximum: int, loss: str) -> None:
        for path in self._LIMITS:
            limit = self._body.get(*path)
            if isinstance(limit, int) and limit > maximum:
                self._body.set(*path, to=maximum, loss=loss)

    def drop_negative_output_limit(self, default: int) -> None:
        """Local servers read it as no limit, and others reject it. `default` is for a protocol that demands one."""
        for path in self._LIMITS:
            limit = self._body.get(*path)
            if isinstance(limit, int) and limit < 0:
                self._body.remove(*path)

    def rename_output_limit(self, name: LimitName | None) -> None:
        """Where the limit has several names, use this one. None means the one that most servers know."""

    def other_limit_names(self) -> dict[str, LimitName]:
        """For each name that the request gives its limit, return the name to try if that is rejected."""
        return {}

    def needs_output_limit(self, name: LimitName | None, dropped_paths: Collection[str]) -> bool:
        """Return whether the request has no limit, in a protocol whose third-party servers then stop early."""
        return False

    def add_output_limit(self, limit: int, name: LimitName | None) -> None:
        self._body.set(*self._LIMITS[0], to=limit)

    # Sampling and caching.

    def drop_sampling(self, loss: str, *, keep: Json) -> None:
        """Drop the sampling controls, except those that `keep`, a partial body, also has."""
        for path in self._SAMPLING:
            if not keep or _PATHS.get(keep, path) is None:
                self._body.remove(*path, loss=loss)

    def drop_clashing_sampling(self) -> None:
        """Drop a sampling control that the vendor's models do not take beside another."""

    def ask_for_caching(self, *, unless_marked: bool) -> None:
        """Add one cache marker for the whole request, where the request's writer adds none."""

    def move_instructions_to_history(self) -> None:
        """Move the instructions from their own field to the first message, if that keeps the meaning."""

    # Reasoning. Every protocol has an effort. `switch` names a third party's own way to turn reasoning on and off.

    @property
    def effort(self) -> object:
        return self._body.get(*self._EFFORT)

    @property
    def sent_effort(self) -> object:
        """The effort of a finished request, wherever `move_effort` has put it."""
        return self.effort

    def set_effort(self, effort: str | None, loss: str | None = None) -> None:
        self._body.set(*self._EFFORT, to=effort, loss=loss)

    def asks_for_reasoning(self, switch: ReasoningSwitch) -> bool | None:
        """Return None if the request leaves it to the model."""
        if self.effort is None:
            return None
        return self.effort != "none"

    def turn_reasoning_off(self, switch: ReasoningSwitch, loss: str, *, on_by_default: bool) -> None:
        self.set_effort("none", loss)

    def set_reasoning_switch(self, switch: ReasoningSwitch, *, on: bool, defaults: Json) -> None:
        """Turn the switch on or off, unless the client has set it. `defaults` are the fields that a preset added."""

    def withdraw_reasoning_off(self, switch: ReasoningSwitch, loss: str) -> None:
        """Replace a switch that is off by the effort `none`, which can then be fitted to the model."""

    def move_effort(self, switch: ReasoningSwitch) -> None:
        """Move the effort, once it is settled, to where the third party reads it."""

    # Thinking, in the protocols that have modes and budgets beside the effort.

    @property
    def thinking_mode(self) -> ThinkingMode | None:
        return None

    @property
    def thinking_budget(self) -> int | None:
        return None

    def sets_thinking(self, fields: Json) -> bool:
        """Return whether a partial body says anything about thinking."""
        return False

    def set_thinking_budget(self, tokens: int, loss: str) -> None:
        """Change the budget of a request that has one."""

    def think_adaptively(self, loss: str) -> None:
        """Let the model decide how long to think, in place of a budget."""

    def think_between_tools(self, loss: str) -> None:
        """Ask for thinking only between tool calls."""

    def drop_thinking(self, loss: str) -> None:
        """Say nothing about thinking."""

    def is_in_unthinking_tool_loop(self) -> bool:
        """Return whether the history ends in a tool loop that began without thinking, which must then stay off."""
        return False

    # Tools.

    @property
    def tools(self) -> object:
        """The tools' declarations, as they are sent."""
        return self._body.get("tools")

    @property
    @abstractmethod
    def forces_tool_call(self) -> bool: ...

    @abstractmethod
    def free_tool_choice(self, loss: str) -> None:
        """Leave it to the model whether to call a tool."""

    @abstractmethod
    def require_any_tool(self) -> None: ...

    @property
    @abstractmethod
    def forbids_tool_calls(self) -> bool: ...

    @abstractmethod
    def drop_tools(self, loss: str) -> None:
        """Drop the tools, and the controls that are valid only beside them."""

    def keep_only_chosen_tool(self, loss: str) -> bool:
        """If the tool choice names a tool, drop the others. Return whether it does."""
        name = self._chosen_tool_name()
        if not name:
            return False
        chosen = [tool for tool in objects(self.tools) if self._tool_name(tool) == name]
        if chosen:
            self._body.set("tools", to=chosen, loss=loss)
        return bool(chosen)

    @abstractmethod
    def _chosen_tool_name(self) -> object: ...

    def _tool_name(self, tool: dict[Any, Any]) -> object:
        return tool.get("name")

    # Schemas and JSON output.

    @property
    def all_tools(self) -> object:
        """`tools`, and those that the history declares."""
        return self.tools

    @abstractmethod
    def edit_tool_schemas(self, edit: SchemaEdit, loss: str) -> None: ...

    def edit_strict_tool_schemas(self, edit: Callable[[Json], Json | None], loss: str) -> None:
        """Edit the schemas that the vendor compiles. Where `edit` returns None, the tool is no longer strict."""

    def edit_output_schema(self, edit: SchemaEdit, loss: str) -> None:
        schema = self._body.get(*self._OUTPUT_SCHEMA)
        if schema:
            self._body.set(*self._OUTPUT_SCHEMA, to=edit(schema), loss=loss)

    @abstractmethod
    def drop_json_output(self, loss: str) -> None: ...

    def ask_for_json_by(self, form: JsonOutput) -> None:
        """Reword a demand for JSON, for a server that takes only one of its two forms."""

    # The history. Each edit looks only backwards, so that the provider's prompt cache still matches on the next turn.

    @abstractmethod
    def reasoning_signatures(self) -> Iterator[str]:
        """Yield what identifies each piece of earlier reasoning: its signature, if it has one."""

    @abstractmethod
    def drop_reasoning(self, is_stale: Callable[[str], bool], loss: str) -> None:
        """Drop the earlier reasoning whose signature is stale."""

    @abstractmethod
    def has_media(self, kind: ImageOrDocument) -> bool:
        """Return whether the history has such a part, in this protocol's own shape."""

    @abstractmethod
    def has_misplaced_content(self) -> bool:
        """Return whether the history has a part that the protocol does not know, or does not allow in that turn."""

    def images(self) -> list[Image]:
        if self._IMAGES is None:
            return []
        return list(self._IMAGES.find(self._body.get(self._IMAGES.history)))

    def replace_earlier_images(self, is_rejected: Callable[[int], bool], marker: str, loss: str) -> None:
        """`is_rejected` is given an image's digest. No image of the newest turn is replaced."""
        if self._IMAGES is None:
            return
        items = self._body.get(self._IMAGES.history)
        if isinstance(items, list):
            self._body.set(self._IMAGES.history, to=self._IMAGES.with_markers(items, is_rejected, marker), loss=loss)

    def add_reasoning_to_tool_calls(self) -> None:
        """Give empty reasoning to each turn with tool calls that lacks it, where the request's writer does not."""

    def sign_tool_calls(self, stand_in: str) -> None:
        """Give a signature to the tool calls that need one and have none."""

    def rename_developer_role(self) -> None:
        """Make developer messages system messages."""

    def send_files_as_images(self) -> None:
        """Put each file in the kind of part that holds an image."""

    def merge_repeated_user_turns(self) -> None:
        """Make one turn of each run of user turns."""

    def answer_tool_results(self) -> None:
        """Put an assistant's turn between a tool result and a user turn that follows it."""

    def mark_prefill(self) -> None:
        """Say that a last turn which is the assistant's is to be continued."""

    def move_media_out_of_results(self) -> None:
        """Put the media of tool results after those results, where the request's writer does not."""
