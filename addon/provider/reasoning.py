"""Fits a request's reasoning controls to those that the model has."""

from crosswire.addon.provider.profile import EFFORTS, Profile
from crosswire.translation.editor import RequestEditor

_MIN_BUDGET = 1024
_ALWAYS_THINKS = "the model always thinks, so it is asked for low effort"
# What replaces a rejected effort when the model's levels are not known. Any other is left to the model's default.
_COMMONER_EFFORT = {"minimal": "low", "xhigh": "high", "max": "high"}


def fit_controls(editor: RequestEditor, profile: Profile) -> None:
    _fit_thinking(editor, profile)
    if not profile.reasoning_with_tools and editor.tools and is_on(editor, profile):
        turn_off(editor, profile, "on the provider's protocol, this model cannot reason in a request with tools")
    if profile.thinking == "always":
        editor.withdraw_reasoning_off(profile.reasoning_switch, _ALWAYS_THINKS)
        if editor.effort == "none":
            editor.set_effort("low", _ALWAYS_THINKS)
    if not isinstance(editor.effort, str):
        return
    wants_reasoning = editor.effort != "none"
    editor.set_reasoning_switch(profile.reasoning_switch, on=wants_reasoning, defaults=profile.default_body)
    _fit_effort(editor, profile)
    editor.move_effort(profile.reasoning_switch)


def _fit_thinking(editor: RequestEditor, profile: Profile) -> None:
    takes = profile.thinking
    if takes == "any" and not profile.thinks_by_default:
        return
    if takes == "never":
        editor.drop_thinking("the model does not think")
        return
    asked = editor.thinking_mode
    if takes == "budget" and asked == "adaptive":
        editor.drop_thinking("the model thinks only on a budget")
    elif takes in ("adaptive", "between_tools", "always") and asked == "budget":
        editor.think_adaptively("the model takes no thinking budget")
    elif takes == "always" and asked == "off":
        editor.drop_thinking(_ALWAYS_THINKS)
        editor.set_effort("low")
    elif asked == "off" and profile.thinks_by_default:
        if takes == "between_tools":
            editor.think_between_tools("this is the least that the model thinks")
        editor.set_effort(None, "the provider takes no effort with thinking disabled")


def _fit_effort(editor: RequestEditor, profile: Profile) -> None:
    asked = editor.effort
    if profile.efforts == ():
        editor.set_effort(None, "the model has no effort levels")
    elif profile.efforts and asked in EFFORTS and asked not in profile.efforts:
        nearest = _nearest_effort(str(asked), profile.efforts)
        editor.set_effort(nearest, f"the model has no effort {asked}; {nearest} is the nearest")
    while editor.effort in profile.rejected_efforts:
        rejected = str(editor.effort)
        editor.set_effort(_COMMONER_EFFORT.get(rejected), f"the model has no effort {rejected}")


def _nearest_effort(asked: str, levels: tuple[str, ...]) -> str:
    """Of two levels as near, take the higher. Only `minimal` may become `none`, unless there is no other level."""

    def badness(level: str) -> tuple[bool, int, int]:
        loses_all_reasoning = level == "none" and asked != "minimal"
        return loses_all_reasoning, abs(_rank(level) - _rank(asked)), -_rank(level)

    return min(levels, key=badness)


def _rank(level: str) -> int:
    if level not in EFFORTS:  # Such as Groq's `default`.
        level = "medium"
    return EFFORTS.index(level)


def is_on(editor: RequestEditor, profile: Profile) -> bool:
    asked = editor.asks_for_reasoning(profile.reasoning_switch)
    if asked is None:
        return profile.thinks_by_default
    return asked


def clashes_with_forced_tools(editor: RequestEditor, profile: Profile) -> bool:
    if profile.thinking != "any" and editor.thinking_mode == "adaptive":
        return False  # Claude's adaptive thinking gives way to a forced call by itself.
    return is_on(editor, profile)


def turn_off(editor: RequestEditor, profile: Profile, loss: str) -> None:
    editor.turn_reasoning_off(profile.reasoning_switch, loss, on_by_default=profile.thinks_by_default)


def fit_budget(editor: RequestEditor, profile: Profile) -> None:
    """Thinking on a budget cannot begin in the middle of a tool loop, and must fit below the output limit."""
    if editor.thinking_mode != "budget":
        return
    if profile.thinking != "any" and editor.is_in_unthinking_tool_loop():
        turn_off(editor, profile, "this tool loop began without a thinking block")
        return
    budget = editor.thinking_budget
    limit = editor.output_limit
    if budget is None or limit is None or budget < limit or not _may_change_budget(editor, profile):
        return
    if limit > _MIN_BUDGET:
        editor.set_thinking_budget(max(_MIN_BUDGET, limit * 3 // 4), "lowered to fit the output limit")
    else:
        turn_off(editor, profile, "the output limit leaves no room to think")


def _may_change_budget(editor: RequestEditor, profile: Profile) -> bool:
    """An unknown model gets the client's own budget and limit, unless the profile may have changed one of them."""
    if profile.thinking != "any" or profile.affordable_output:
        return True
    return bool(profile.max_output_tokens or profile.context_window or editor.sets_thinking(profile.extra_body))
