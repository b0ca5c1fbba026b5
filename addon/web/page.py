"""Lays mitmweb's page out for conversations. It has an option for its columns, but none for its style."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mitmproxy import ctx
from mitmproxy.tools.web.app import IndexHandler
from mitmproxy.tools.web.master import WebMaster
from tornado.web import StaticFileHandler

_COLUMNS = ["tls", "path", "status", "time", "comment"]
_FOLDER = Path(__file__).with_name("templates")
_ADDED_TO_HEAD = b"""
<link rel="stylesheet" href="crosswire/mitmweb.css">
<script type="module" src="crosswire/mitmweb.js"></script>
"""


class _StyledIndex(IndexHandler):
    def render_string(self, template_name: str, **kwargs: Any) -> bytes:
        return super().render_string(template_name, **kwargs).replace(b"</head>", _ADDED_TO_HEAD + b"</head>")


@contextmanager
def laid_out_for_conversations(master: WebMaster) -> Iterator[None]:
    if not ctx.options.has_changed("web_columns"):
        ctx.options.web_columns = _COLUMNS
    application = master.app
    rules = application.default_router.rules
    others = list(rules)
    files = (r"/crosswire/(mitmweb\.css|mitmweb\.js)", StaticFileHandler, {"path": str(_FOLDER)})
    application.add_handlers(".*", [("/", _StyledIndex), files])
    [added] = [rule for rule in rules if rule not in others]
    try:
        yield
    finally:
        rules.remove(added)
        if ctx.options.web_columns == _COLUMNS:  # Otherwise they are the user's.
            ctx.options.web_columns = ctx.options.default("web_columns")
