"""Says the request's wish for reasoning in the words that the model knows."""

from typing import NamedTuple

from crosswire.addon.provider.draft import Draft, dig, objects
from crosswire.addon.provider.profile import EFFORTS
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json

EFFORT_PATHS = {CHAT: "reasoning_effort", RESPONSES: "reasoning.effort", ANTHROPIC: "output_config.effort"}
_MIN_BUDGET = 1024
# For a refused effort, when the others are not known. Any other is left to the model's default.
_COMMONER = {"minimal": "low", "xhigh": "high", "max": "high"}


class _Switch(NamedTuple):
    """A Chat vendor's own field for turning reasoning off and on."""

    path: str
    off: object
    on: object


_SWITCHES = {
    "thinking": _Switch("thinking.type", "disabled", "enabled"),
    "enable_thinking": _Switch("enable_thinking", False, True),
    "chat_template": _Switch("chat_template_kwargs.enable_thinking", False, True),
}


def fit_controls(draft: Draft) -> None:
    profile, path = draft.profile, EFFORT_PATHS[draft.protocol]
    if draft.protocol == ANTHROPIC:
        _fit_thinking(draft)
    elif not profile.reasoning_with_tools and draft.body.get("tools") and is_on(draft):
        draft.set(path, "none", "this model reasons with tools only on openai_responses")
    if not isinstance(effort := draft.get(path), str):
        return
    if switch := _switch(draft):
        holder = switch.path.partition(".")[0]
        is_off = effort == "none" and profile.thinking != "always"
        if draft.body.get(holder) == profile.default_body.get(holder):  # Else the client has worked the switch itself.
            draft.set(switch.path, switch.off if is_off else switch.on)
        if is_off:
            draft.set(path, None)
            return
    if profile.efforts == ():
        draft.drop(path, "the model has no effort levels")
    elif profile.efforts and effort in EFFORTS and effort not in profile.efforts:
        nearest = _nearest(effort, profile.efforts)
        draft.set(path, nearest, f"the model has no effort {effort}; {nearest} is the nearest")
    while (effort := draft.get(path)) in profile.refused_efforts:
        draft.set(path, _COMMONER.get(effort), f"the model has no effort {effort}")
    if draft.protocol == CHAT and profile.reasoning_switch == "reasoning" and draft.body.get("reasoning") is None:
        draft.set("reasoning.effort", draft.body.pop(path, None))


def _switch(draft: Draft) -> _Switch | None:
    return _SWITCHES.get(draft.profile.reasoning_switch) if draft.protocol == CHAT else None


def _nearest(effort: str, levels: tuple[str, ...]) -> str:
    """Of two as near, the higher. A wish for some reasoning never becomes none at all."""
    ranks = {level: EFFORTS.index(level if level in EFFORTS else "medium") for level in levels}
    wanted = EFFORTS.index(effort)
    return min(
        levels, key=lambda level: (level == "none" and effort != "minimal", abs(ranks[level] - wanted), -ranks[level])
    )


def _fit_thinking(draft: Draft) -> None:
    takes, kind = draft.profile.thinking, draft.get("thinking.type")
    if takes == "never" or (takes == "budget" and kind == "adaptive"):
        _drop_thinking(draft, "the model does not think" if takes == "never" else "the model thinks only on a budget")
    elif takes in ("adaptive", "between_tools", "always") and kind == "enabled":
        draft.set("thinking.type", "adaptive")
        draft.drop("thinking.budget_tokens", "the model takes no thinking budget")
        draft.set("thinking.display", draft.get("thinking.display") or "summarized")  # As a budget implied.
    elif takes == "always" and kind == "disabled":
        _drop_thinking(draft, "the model always thinks, so it is asked for low effort")
        draft.set("output_config.effort", "low")
    elif kind == "disabled" and draft.profile.thinks_by_default:
        if takes == "between_tools":
            draft.set("thinking", {"type": "between_tools"}, "this is the least that the model thinks")
        draft.drop("output_config.effort", "the provider takes no effort with thinking disabled")


def _drop_thinking(draft: Draft, loss: str) -> None:
    draft.drop("thinking", loss)
    if edits := objects(draft.get("context_management.edits")):  # Clearing thinking is refused without thinking.
        kept = [edit for edit in edits if not str(edit.get("type")).startswith("clear_thinking")]
        draft.set("context_management.edits", kept or None, loss)


def is_on(draft: Draft) -> bool:
    if draft.protocol == ANTHROPIC:
        said = draft.get("thinking.type")
    else:
        said = draft.get(switch.path) if (switch := _switch(draft)) else None
        if said is None and (effort := draft.get(EFFORT_PATHS[draft.protocol])) is not None:
            return bool(effort != "none")
    return draft.profile.thinks_by_default if said is None else said not in ("disabled", False)


def clashes_with_forced_tools(draft: Draft) -> bool:
    """Claude's adaptive thinking gives way by itself."""
    return is_on(draft) and not (draft.profile.thinking != "any" and draft.get("thinking.type") == "adaptive")


def switch_off(draft: Draft, loss: str) -> None:
    path = EFFORT_PATHS[draft.protocol]
    if draft.protocol == ANTHROPIC:
        _drop_thinking(draft, loss)
        if draft.profile.thinks_by_default:
            draft.set("thinking.type", "disabled", loss)
            draft.set(path, None)
    elif switch := _switch(draft):
        draft.set(switch.path, switch.off, loss)
        draft.set(path, None)
    else:
        draft.set(path, "none", loss)


def fit_budget(draft: Draft) -> None:
    """Thinking on a budget must fit below the output limit, and cannot begin in the middle of a tool loop."""
    if draft.protocol != ANTHROPIC or draft.get("thinking.type") != "enabled":
        return
    profile = draft.profile
    budget, limit = draft.get("thinking.budget_tokens"), draft.body.get("max_tokens")
    has_limits = profile.max_output_tokens or profile.context_window
    is_known = profile.thinking != "any" or has_limits or "thinking" in profile.extra_body
    if profile.thinking != "any" and _is_in_unthinking_loop(objects(draft.body.get("messages"))):
        switch_off(draft, "this tool loop began without a thinking block")
    elif is_known and isinstance(budget, int) and isinstance(limit, int) and budget >= limit:
        if limit > _MIN_BUDGET:
            draft.set("thinking.budget_tokens", max(_MIN_BUDGET, limit * 3 // 4), "lowered to fit the output limit")
        else:
            switch_off(draft, "the output limit leaves no room to think")


def _is_in_unthinking_loop(messages: list[Json]) -> bool:
    """Only a loop's first reply need think, so all of them are looked at."""
    in_loop = False
    for message in reversed(messages):
        if message.get("role") != "assistant":
            continue
        kinds = [dig(block, "type") for block in objects(message.get("content"))]
        if "tool_use" not in kinds:
            break
        if "thinking" in kinds or "redacted_thinking" in kinds:
            return False
        in_loop = True
    return in_loop
