"""Things that mitmproxy works out afresh for every message, which together cost more than translating one.

No replacement changes what an addon or a peer sees.
"""

import asyncio
import inspect
import weakref
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

from hyperframe.frame import DataFrame
from mitmproxy import exceptions, hooks, http, log
from mitmproxy.addonmanager import AddonManager, safecall
from mitmproxy.master import Master
from mitmproxy.proxy.events import DataReceived
from mitmproxy.proxy.server import ConnectionHandler

_READ_BYTES = 1 << 19
_MOST_HELD_BYTES = 1 << 13
_ADD_LOG = log.AddLogHook(log.LogEntry("", "info"))


def install(master: Master) -> None:
    dispatcher = Dispatcher(master.addons)
    master.addons.trigger_event = dispatcher.trigger_event  # type: ignore[method-assign]
    # Every log line wakes the event loop for a deprecated hook, whether or not any addon has it.
    master._legacy_log_events.filters = [lambda record: bool(dispatcher.handlers(_ADD_LOG))]
    http.Headers.get = get_header  # type: ignore[method-assign, assignment]
    # h2 describes each frame for a trace log that is off, and that would put a request's whole body into hex.
    DataFrame._body_repr = lambda frame: f"{frame.body_len} bytes"  # type: ignore[method-assign, assignment]
    if __debug__:
        http.MessageData.__post_init__ = check_types  # type: ignore[method-assign]


def read_in_large_pieces(handler: ConnectionHandler) -> None:
    """mitmproxy walks its layers for each 64 KiB of a request, and the socket is paused and resumed as often."""
    reader = handler.transports[handler.client].reader
    if type(reader) is asyncio.StreamReader:
        reader.__class__ = _LargeReader
        vars(reader).update(_limit=_READ_BYTES, handler=weakref.proxy(handler))


class _LargeReader(asyncio.StreamReader):
    handler: ConnectionHandler

    async def read(self, n: int = -1) -> bytes:
        """Large pieces are handed over from here: the caller holds its last piece for as long as the client is idle."""
        while len(data := await super().read(_READ_BYTES)) > _MOST_HELD_BYTES:
            await self.handler.server_event(DataReceived(self.handler.client, data))
            del data
            await self.handler.drain_writers()
        return data


class Dispatcher:
    """Searches the addons for a hook's handlers once, and again when the addons change."""

    def __init__(self, manager: AddonManager) -> None:
        self._manager = manager
        self._addons: list[Any] = []
        self._handlers: dict[str, list[Callable[..., Any]]] = {}

    def handlers(self, event: hooks.Hook) -> list[Callable[..., Any]]:
        manager = self._manager
        if self._addons != (current := list(manager.lookup.values())):
            self._addons, self._handlers = current, {}
        known = self._handlers
        if event.name not in known:
            known[event.name] = [handler for addon in manager.chain for _, handler in manager._iter_hooks(addon, event)]
        return known[event.name]

    async def trigger_event(self, event: hooks.Hook) -> None:
        arguments = event.args()
        for handler in self.handlers(event):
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
