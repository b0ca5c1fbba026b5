"""Repairs the name and the arguments of a call that has come whole. Each function gives the faults that it found."""

from crosswire.protocol import Json
from crosswire.translation.conversation import Tool
from crosswire.translation.failure import bad_tool_call
from crosswire.translation.repair import arguments, loose_json
from crosswire.translation.repair.cursor import Unfinished, Unreadable
from crosswire.translation.repair.drafts import Draft, Fault


def repair_name(draft: Draft) -> list[Fault]:
    """A name that fits no tool is passed on: clients answer it with an error from which the model learns."""
    if not draft.name:
        raise bad_tool_call("it has no name")
    name = draft.declared_name
    draft.call.tool = draft.toolbox.tools.get(name) or Tool(name)
    if name == draft.name:
        return []
    draft.name = name
    return [Fault("name", "the name was not spelt as it is declared")]


def repair_arguments(draft: Draft) -> list[Fault]:
    if draft.is_raw_text:
        return []
    call = draft.call
    schema = draft.schema
    faults = []
    value = arguments.if_valid(call.text)
    if value is None:
        try:
            reading = arguments.read(call.pieces, schema)
        except (Unfinished, Unreadable):
            raise bad_tool_call("its arguments are not a JSON object") from None
        faults.append(Fault("json", reading.fault))
        value = reading.value
    elif schema.fitted(schema.unwrapped(value)) == value:
        return []
    else:
        value = _with_exact_numbers(call.text) or value
    inner = schema.unwrapped(value)
    if inner is not value:
        faults.append(Fault("json", "the arguments were inside another object"))
    fitted = schema.fitted(inner)
    if fitted != inner:
        faults.append(Fault("types", "a value did not have the type that the tool's schema asks for"))
    call.text = loose_json.dumps(fitted)
    call.pieces = [call.text]
    return faults


def _with_exact_numbers(text: str) -> Json | None:
    """Parse it again with each number as it was spelt, so that writing the repaired arguments loses no digit."""
    try:
        value: Json = loose_json.loads(text)
    except Unreadable:
        return None
    return value
