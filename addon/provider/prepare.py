"""Fits a request, already in the provider's protocol, to what one model takes, and serialises it."""

from crosswire.addon.provider import messages, reasoning, schemas, window
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.draft import Draft, dig, objects, with_value
from crosswire.addon.provider.profile import Profile, merged
from crosswire.protocol import ANTHROPIC, CHAT, Json, jsonio
from crosswire.translation.losses import Losses
from crosswire.translation.requests import VENDOR_ONLY
from crosswire.translation.rules import caching

LIMIT_FIELDS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
SAMPLING_FIELDS = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty")


def prepare(body: Json, destination: Destination, profile: Profile, losses: Losses) -> bytes:
    draft = Draft(
        body | {"model": destination.model}, destination.provider.protocol, destination.translated, profile, losses
    )
    if profile.default_body:
        draft.body = merged(profile.default_body, draft.body)
    if draft.protocol == ANTHROPIC and destination.provider.preset and not profile.target.full_dialect:
        for path in (*VENDOR_ONLY[ANTHROPIC], "thinking.block_binding"):
            draft.drop(path, "only Anthropic's own API takes this")
    _fit_limit(draft)
    _ask_for_caching(draft)
    messages.fit(draft)
    schemas.fit(draft)
    reasoning.fit_controls(draft)
    # The user's own fields beat the rules above. The rules below are about fields that clash, whoever set them.
    if profile.extra_body:
        draft.body = merged(draft.body, profile.extra_body)
    _fit_tool_choice(draft)
    reasoning.fit_budget(draft)
    _fit_sampling(draft)
    for path in profile.drop_fields:
        draft.drop(path, "the provider does not take this field")
    sent, body = jsonio.dumps(draft.body), draft.body
    _fit_window(draft, sent)
    return sent if draft.body is body else jsonio.dumps(draft.body)


def _ask_for_caching(draft: Draft) -> None:
    """A client's own markers are left to do it: one more could pass Anthropic's limit, or clash with their lifetime."""
    is_needed = draft.profile.caches_on_request and draft.profile.target.prompt_caching and draft.protocol != ANTHROPIC
    if is_needed and (draft.translated or not caching.has_markers(draft.body)):
        draft.set("cache_control", {"type": "ephemeral"})


def _fit_window(draft: Draft, sent: bytes) -> None:
    profile = draft.profile
    limits = {name: limit for name in LIMIT_FIELDS if isinstance(limit := draft.body.get(name), int)}
    for name, limit in limits.items():
        if (room := window.lowered(limit, sent, profile)) < limit:
            draft.set(name, room, "lowered to what is left of the context window")
            reasoning.fit_budget(draft)
    # With no limit OpenAI writes all that it can, but others stop at a low default.
    if draft.translated and draft.protocol == CHAT and not (limits or profile.target.full_dialect):
        name = profile.limit_field or "max_tokens"
        if profile.max_output_tokens and name not in profile.drop_fields:
            draft.set(name, window.offered(profile.max_output_tokens, sent, profile))


def _fit_limit(draft: Draft) -> None:
    wanted = draft.profile.limit_field or ("max_tokens" if draft.translated else None)
    if draft.protocol == CHAT and wanted:
        other = "max_tokens" if wanted == "max_completion_tokens" else "max_completion_tokens"
        if (limit := draft.body.pop(other, None)) is not None and draft.body.get(wanted) is None:
            draft.body[wanted] = limit
    if most := draft.profile.max_output_tokens:
        for name in LIMIT_FIELDS:
            if isinstance(limit := draft.body.get(name), int) and limit > most:
                draft.set(name, most, f"lowered to the model's maximum, {most}")


def _fit_tool_choice(draft: Draft) -> None:
    profile, choice = draft.profile, draft.body.get("tool_choice")
    kind = choice.get("type") if isinstance(choice, dict) else choice
    if kind not in ("required", "any", "tool", "function", "custom"):
        return
    if profile.forced_tools == "without_reasoning" and reasoning.clashes_with_forced_tools(draft):
        reasoning.switch_off(draft, "the model cannot reason when a tool call is forced")
    if profile.forced_tools == "never":
        _keep_only_named_tool(draft)
        one_call = draft.get("tool_choice.disable_parallel_tool_use")
        free = (
            with_value({"type": "auto"}, "disable_parallel_tool_use", one_call)
            if draft.protocol == ANTHROPIC
            else "auto"
        )
        draft.set("tool_choice", free, "the model cannot be forced to call a tool")
    elif not profile.named_tool_choice and draft.protocol != ANTHROPIC and _keep_only_named_tool(draft):
        draft.set("tool_choice", "required")


def _keep_only_named_tool(draft: Draft) -> bool:
    def name(holder: object) -> object:
        return dig(holder, "function.name") or dig(holder, "name")

    wanted = name(draft.body["tool_choice"])
    kept = [tool for tool in objects(draft.body.get("tools")) if wanted and name(tool) == wanted]
    if kept:
        draft.set("tools", kept, "the provider cannot be told which tool to call, so it is offered only that one")
    return bool(kept)


def _fit_sampling(draft: Draft) -> None:
    when = draft.profile.sampling
    if when == "always":
        return
    if when == "never" or reasoning.is_on(draft):
        loss = "the model takes no sampling controls" + ("" if when == "never" else " while it reasons")
        for name in SAMPLING_FIELDS:
            if name not in draft.profile.extra_body:
                draft.drop(name, loss)
    elif draft.protocol == ANTHROPIC and draft.body.get("temperature") is not None:
        draft.drop("top_p", "the model takes temperature or top_p, not both")
