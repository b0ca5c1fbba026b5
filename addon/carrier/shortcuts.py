"""Three things that mitmproxy works out afresh for every message, which together cost more than translating one.

Each replacement does what the original does; the tests hold them against each other.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

from mitmproxy import exceptions, hooks, http
from mitmproxy.addonmanager import AddonManager, safecall


def install(manager: AddonManager) -> None:
    manager.trigger_event = Dispatcher(manager).trigger_event  # type: ignore[method-assign]
    http.Headers.get = get_header  # type: ignore[method-assign, assignment]
    if __debug__:
        http.MessageData.__post_init__ = check_types  # type: ignore[method-assign]


class Dispatcher:
    """Searches the addons for a hook's handlers once, and again when the addons change."""

    def __init__(self, manager: AddonManager) -> None:
        self._manager = manager
        self._addons: list[Any] = []
        self._handlers: dict[str, list[Callable[..., Any]]] = {}

    async def trigger_event(self, event: hooks.Hook) -> None:
        manager = self._manager
        if self._addons != (current := list(manager.lookup.values())):
            self._addons, self._handlers = current, {}
        if event.name not in self._handlers:
            found = [handler for addon in manager.chain for _, handler in manager._iter_hooks(addon, event)]
            self._handlers[event.name] = found
        arguments = event.args()
        for handler in self._handlers[event.name]:
            try:
                if (result := handler(*arguments)) is not None and inspect.isawaitable(result):
                    await result
            except exceptions.AddonHalt:
                return
            except Exception:
                with safecall():
                    raise


def get_header(headers: http.Headers, key: str | bytes, default: Any = None) -> Any:
    wanted = (key if isinstance(key, bytes) else key.encode()).lower()
    values = [value for name, value in headers.fields if name.lower() == wanted]
    return b", ".join(values).decode(errors="surrogateescape") if values else default


def check_types(message: http.MessageData) -> None:
    values_of, types = _layout(type(message))
    if not all(map(isinstance, values_of(message), types)):
        _check_and_explain(message)


_check_and_explain = getattr(http.MessageData, "__post_init__", check_types)


@cache
def _layout(kind: Any) -> tuple[Callable[[Any], tuple[Any, ...]], list[Any]]:
    return attrgetter(*(field.name for field in fields(kind))), [field.type for field in fields(kind)]
