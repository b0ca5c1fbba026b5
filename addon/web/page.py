"""Lays mitmweb's page out for conversations. It has an option for its columns, but none for its style."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from mitmproxy import ctx
from mitmproxy.tools.web.app import IndexHandler
from mitmproxy.tools.web.master import WebMaster

_COLUMNS = ["tls", "path", "status", "time", "comment"]

# A width that the user drags is set on the element, and so wins over these.
_STYLE = b"""<style>
/* The comment gets the room. Beside an open flow it takes two lines, and the path keeps only its markers. */
.flow-table { container-type: inline-size }
.flow-table .col-path { width: 320px }
.flow-table .col-status { width: 54px }
.flow-table .col-time { width: 58px }
.flow-table .col-comment { width: auto }
@container (max-width: 1000px) {
  .flow-table .col-path { width: 110px }
  .flow-table td.col-comment {
    display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2;
    box-sizing: border-box; height: 32px; white-space: normal; font-size: 12px; line-height: 16px;
  }
}

/* Lines wrap at the pane's edge, and stay indented so that none can pass for a heading. */
.contentview pre > div {
  white-space: pre-wrap; word-break: normal; overflow-wrap: anywhere; padding-left: 4ch; text-indent: -4ch;
}

/* An agent's headers would fill the pane, so they go below the body. */
.flow-detail section:is(.request, .response) { display: flex; flex-direction: column }
.flow-detail section:is(.request, .response) > * { flex: none }
.flow-detail section > :is(.headers, .trailers) { order: 1 }
</style>"""


class _StyledIndex(IndexHandler):
    def render_string(self, template_name: str, **kwargs: Any) -> bytes:
        return super().render_string(template_name, **kwargs).replace(b"</head>", _STYLE + b"</head>")


@contextmanager
def laid_out_for_conversations() -> Iterator[None]:
    if not ctx.options.has_changed("web_columns"):
        ctx.options.web_columns = _COLUMNS
    application = cast(WebMaster, ctx.master).app
    rules = application.default_router.rules
    others = list(rules)
    application.add_handlers(".*", [("/", _StyledIndex)])
    [added] = [rule for rule in rules if rule not in others]
    try:
        yield
    finally:
        rules.remove(added)
        if ctx.options.web_columns == _COLUMNS:  # Otherwise they are the user's.
            ctx.options.web_columns = ctx.options.default("web_columns")
