"""Calls that a model wrote outside its answer: in its reasoning, or in text that its server rejected."""

from crosswire.translation.repair.markup_reader import WrittenCall
from crosswire.translation.repair.scanner import BrokenCall, Scanner
from crosswire.translation.repair.toolbox import Toolbox


def ending_reasoning(text: str, toolbox: Toolbox) -> list[WrittenCall]:
    """Return the calls at the very end of the reasoning. Models try out other calls as they think."""
    scanner = Scanner(toolbox, takes_bare_calls=False)
    last_calls: list[WrittenCall] = []
    for each in scanner.feed(text) + scanner.end():
        if isinstance(each, WrittenCall):
            last_calls.append(each)
        elif isinstance(each, BrokenCall) or not each.isspace():
            last_calls = []
    return last_calls


def in_rejected_text(text: str, toolbox: Toolbox, *, takes_bare_calls: bool) -> list[WrittenCall]:
    """Return the calls only if all of them are readable and have their required arguments."""
    scanner = Scanner(toolbox, takes_bare_calls=takes_bare_calls)
    found = scanner.feed(text) + scanner.end()
    calls = [each for each in found if isinstance(each, WrittenCall)]
    if BrokenCall() in found:
        return []
    if not all(call.arguments.keys() >= set(toolbox.schema(call.name).required) for call in calls):
        return []
    return calls
