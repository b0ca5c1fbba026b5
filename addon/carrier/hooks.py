"""mitmproxy searches every addon for every hook, which costs more than translating a small request.

This does the search once, and again when the addons change. Every addon still gets every hook, in the same order.
"""

import inspect
from collections.abc import Callable
from typing import Any

from mitmproxy import exceptions, hooks
from mitmproxy.addonmanager import AddonManager, safecall


def remember_handlers(manager: AddonManager) -> None:
    addons: list[Any] = []
    handlers: dict[str, list[Callable[..., Any]]] = {}

    async def trigger_event(event: hooks.Hook) -> None:
        if addons != (current := list(manager.lookup.values())):
            addons[:] = current
            handlers.clear()
        if event.name not in handlers:
            handlers[event.name] = [handler for top in manager.chain for _, handler in manager._iter_hooks(top, event)]
        arguments = event.args()
        for handler in handlers[event.name]:
            try:
                if (result := handler(*arguments)) is not None and inspect.isawaitable(result):
                    await result
            except exceptions.AddonHalt:
                return
            except Exception:
                with safecall():
                    raise

    manager.trigger_event = trigger_event  # type: ignore[method-assign]
