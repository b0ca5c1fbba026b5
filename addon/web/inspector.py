"""The addon that looks after kept flows: their views, their keys and their number."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from mitmproxy import contentviews, ctx, exceptions
from mitmproxy.addonmanager import Loader

from crosswire.addon.web import annotating, views
from crosswire.addon.web.keeper import Keeper


class Inspector:
    """Has no hook for a request. `Keeper` has those, and is added only once flows are kept."""

    name = "crosswire_inspector"

    def __init__(self, secrets: Callable[[], Sequence[str]]) -> None:
        self.addons: list[Keeper] = []
        self._secrets = secrets
        self._undo = ExitStack()  # Everything that is changed in mitmproxy, for `done` to put back.

    def load(self, loader: Loader) -> None:
        loader.add_option("keep_flows", int, 2000, "The most flows that the list keeps. The oldest go first.")
        loader.add_option("keep_megabytes", int, 256, "The most that the bodies of the listed flows may add up to.")
        for view in views.VIEWS:
            contentviews.add(view)
            self._undo.callback(contentviews.registry._by_name.pop, view.name.lower(), None)  # It has no `remove`.
        if "web_columns" in ctx.options:
            self._adapt_mitmweb()

    def _adapt_mitmweb(self) -> None:
        # These import the web server, which mitmdump never needs.
        from mitmproxy.tools.web.master import WebMaster

        from crosswire.addon.web import page, updates

        assert isinstance(ctx.master, WebMaster)
        self._undo.enter_context(page.laid_out_for_conversations(ctx.master))
        self._undo.enter_context(updates.batched(ctx.master))

    def configure(self, updated: set[str]) -> None:
        for name in updated & {"keep_flows", "keep_megabytes"}:
            if getattr(ctx.options, name) < 1:
                raise exceptions.OptionsError(f"{name} must be 1 or more.")
        annotating.keeps_flows.cache_clear()
        if not self.addons and annotating.keeps_flows():
            self.addons.append(ctx.master.addons.register(Keeper(self._secrets)))

    def running(self) -> None:
        view = ctx.master.addons.get("view")
        if view is not None:
            from crosswire.addon.web.trimming import keep_trimming  # Imported here, as mitmdump has no list.

            trimming = asyncio.create_task(keep_trimming(view))
            self._undo.callback(trimming.cancel)

    def done(self) -> None:
        self._undo.close()
