"""Decides which responses are streamed to the client, and which are held for other addons."""

from mitmproxy import ctx, http

from crosswire.addon.mitm import settings

_LIVE_CONTENT_TYPES = ("text/event-stream", "application/x-ndjson")


def is_live(response: http.Response) -> bool:
    """Whether the client reads it as it comes, and would hang if it were held to its end."""
    content_type: str = response.headers.get("content-type", "")
    return content_type.lower().startswith(_LIVE_CONTENT_TYPES)


def may_be_modified(flow: http.HTTPFlow) -> bool:
    """Whether `--modify-body` may apply to the flow's latest message. It only works on one that is held whole."""
    rules = settings.option("modify_body")
    if not rules:
        return False
    if any("~b" in rule for rule in rules):
        return True  # A filter on the body cannot be tried before the body has come.
    return any(rule.matches(flow) for rule in ctx.master.addons.get("modifybody").replacements)
