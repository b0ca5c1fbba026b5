"""Fits a request, already in the provider's protocol, to what one model takes, and serialises it."""

import hashlib
import re

from crosswire.addon.provider import history, reasoning, schemas, window
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.profile import Profile
from crosswire.protocol import Json, jsonio
from crosswire.translation.editor import RequestEditor
from crosswire.translation.losses import Losses
from crosswire.translation.settled import dumps_request


def prepare(body: Json, destination: Destination, profile: Profile, losses: Losses) -> bytes:
    """`profile` is the destination's, with whatever lessons apply. `body` is not changed."""
    if profile.needs_stream:
        body = destination.wire.with_stream(body)  # The client still gets the kind of reply that it asked for.
    editor = destination.wire.editor(body, losses)
    editor.set_model(destination.model)
    if profile.default_body:
        editor.add_defaults(profile.default_body)
    if profile.streamed_tools_body and editor.is_streamed and editor.tools:
        editor.add_defaults(profile.streamed_tools_body)
    if profile.rejected_user_ids:
        _fit_user_ids(editor, pattern="")
    elif profile.user_ids and (destination.translated or destination.provider.preset):
        _fit_user_ids(editor, profile.user_ids)
    if destination.provider.preset and not profile.target.full_dialect:
        editor.drop_vendor_fields("only the protocol's own vendor takes it")
    if destination.kind == "configured":
        editor.drop_negative_output_limit(profile.target.default_max_tokens)
    _fit_output_limit(editor, profile, translated=destination.translated)
    _ask_for_caching(editor, profile, translated=destination.translated)
    history.fit(editor, profile, translated=destination.translated)
    _fit_json_output(editor, profile)
    schemas.fit(editor, profile, translated=destination.translated)
    reasoning.fit_controls(editor, profile)

    # The user's own fields beat the rules above. The rules below are about fields that clash, whoever set them.
    if profile.extra_body:
        editor.override(profile.extra_body)
    if profile.affordable_output:
        _fit_to_credit(editor, profile, profile.affordable_output)
    _fit_tool_choice(editor, profile)
    reasoning.fit_budget(editor, profile)
    _fit_sampling(editor, profile)
    if profile.json_after_thinking and destination.wire.asks_for_json(editor.body) and editor.effort != "none":
        losses.add("request", "a thinking model that answers without thinking is not held to the JSON format")
    for path in profile.drop_fields:
        editor.drop_field(path, "the provider does not take this field")

    # The window's rule needs the request's size, and seldom changes anything, so these bytes are usually final.
    history_field = destination.wire.history_field
    measured = editor.body
    sent = dumps_request(measured, history_field)
    if profile.context_window or profile.max_output_tokens:
        size = window.InputSize(destination.wire, measured, sent, profile)
        _fit_to_window(editor, profile, size, translated=destination.translated)
    if editor.body is measured:
        return sent
    return dumps_request(editor.body, history_field)


def _fit_user_ids(editor: RequestEditor, pattern: str) -> None:
    """A digest still tells one user from another, which is all that the provider wants of it."""
    for path, user in editor.user_ids().items():
        if not (isinstance(user, str) and re.fullmatch(pattern, user)):
            digest = hashlib.sha256(jsonio.dumps(user)).hexdigest()[:32]
            editor.set_field(path, f"user-{digest}", "the provider does not take this id, so it gets a digest")


def _fit_output_limit(editor: RequestEditor, profile: Profile, *, translated: bool) -> None:
    if profile.limit_field or translated:
        editor.rename_output_limit(profile.limit_field)
    maximum = profile.max_output_tokens
    if maximum:
        editor.lower_output_limit(maximum, f"lowered to the model's maximum, {maximum}")


def _fit_to_credit(editor: RequestEditor, profile: Profile, affordable: int) -> None:
    """A request with no limit is priced at the model's maximum."""
    if editor.output_limit is None:
        editor.add_output_limit(affordable, profile.limit_field)
    editor.lower_output_limit(affordable, "lowered to what the account's credit covers")


def _ask_for_caching(editor: RequestEditor, profile: Profile, *, translated: bool) -> None:
    """A client's own markers are left to do it: one more could pass Anthropic's limit, or clash with their lifetime."""
    if profile.caches_on_request and profile.target.prompt_caching:
        editor.ask_for_caching(unless_marked=not translated)
    if not profile.caches_instructions and profile.target.prompt_caching:
        editor.move_instructions_to_history()


def _fit_json_output(editor: RequestEditor, profile: Profile) -> None:
    if profile.json_output == "schema_only":
        editor.ask_for_json_by("schema")
    elif profile.json_output == "object_only":
        editor.ask_for_json_by("object")
    elif profile.json_output == "never":
        editor.drop_json_output("this endpoint ignores a demand for JSON; the server's default protocol honours it")


def _fit_tool_choice(editor: RequestEditor, profile: Profile) -> None:
    if not profile.forbidden_tools and editor.forbids_tool_calls:
        editor.drop_tools("the server ignores tool_choice, so it is offered no tools")
    takes_any_choice = profile.forced_tools == "always" and profile.named_tool_choice
    if takes_any_choice or not editor.forces_tool_call:
        return
    forced_tools = profile.forced_tools
    if forced_tools == "without_reasoning" and profile.thinking == "always":
        forced_tools = "never"
    if forced_tools == "without_reasoning" and reasoning.clashes_with_forced_tools(editor, profile):
        reasoning.turn_off(editor, profile, "the model cannot reason when a tool call is forced")
    others_dropped = "the provider cannot be told which tool to call, so it is offered only that one"
    if forced_tools == "never":
        editor.keep_only_chosen_tool(others_dropped)
        editor.free_tool_choice("the model cannot be forced to call a tool")
    elif not profile.named_tool_choice:
        names_a_tool = editor.keep_only_chosen_tool(others_dropped)
        if names_a_tool:
            editor.require_any_tool()


def _fit_sampling(editor: RequestEditor, profile: Profile) -> None:
    if profile.sampling == "always":
        return
    if profile.sampling == "never":
        editor.drop_sampling("the model takes no sampling controls", keep=profile.extra_body)
    elif reasoning.is_on(editor, profile):
        editor.drop_sampling("the model takes no sampling controls while it reasons", keep=profile.extra_body)
    else:
        editor.drop_clashing_sampling()


def _fit_to_window(editor: RequestEditor, profile: Profile, size: window.InputSize, *, translated: bool) -> None:
    limit = editor.output_limit
    if limit is not None:
        room = window.lowered(limit, size, profile)
        if room < limit:
            editor.lower_output_limit(room, "lowered to what is left of the context window")
            reasoning.fit_budget(editor, profile)
        return
    # With no limit a protocol's own vendor writes all that it can, but others stop at a low default.
    if not translated or profile.target.full_dialect or not profile.max_output_tokens:
        return
    if editor.needs_output_limit(profile.limit_field, profile.drop_fields):
        offer = window.offered(profile.max_output_tokens, size, profile)
        if offer is not None:
            editor.add_output_limit(offer, profile.limit_field)
