"""Calls addons' hooks as mitmproxy does, at a fraction of the cost.

A request fires eight hooks, and for each mitmproxy sets up a context manager, a coroutine and two generators for every
one of its forty addons, though few have that hook. Here mitmproxy's own addons are asked once. All others are
asked each time, so their hooks may come and go.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from logging import LogRecord
from typing import Any, NamedTuple

from mitmproxy import exceptions, hooks, log
from mitmproxy.addonmanager import AddonManager, safecall
from mitmproxy.master import Master


class _Candidate(NamedTuple):
    addon: Any
    handler: Any  # None if the addon must be asked each time.


@contextmanager
def fast_dispatch(master: Master) -> Iterator[None]:
    manager = master.addons
    dispatcher = Dispatcher(manager)

    def is_heard(record: LogRecord) -> bool:
        return bool(dispatcher.handlers(log.AddLogHook.name))

    # Every log line would wake the event loop for the deprecated `add_log` hook, even if no addon has it.
    master._legacy_log_events.addFilter(is_heard)
    manager.trigger_event = dispatcher.trigger_event  # type: ignore[method-assign]
    try:
        yield
    finally:
        del manager.trigger_event
        master._legacy_log_events.removeFilter(is_heard)


class Dispatcher:
    def __init__(self, manager: AddonManager) -> None:
        self._manager = manager
        self._chain: list[Any] = []
        self._candidates: dict[str, list[_Candidate]] = {}  # For each hook, the addons of that chain that may have it.

    async def trigger_event(self, event: hooks.Hook) -> None:
        arguments = event.args()
        for handler in self.handlers(event.name):
            try:
                result = handler(*arguments)
                if result is not None and inspect.isawaitable(result):
                    await result
            except exceptions.AddonHalt:
                return
            except Exception:
                with safecall():  # Logs it in mitmproxy's words.
                    raise

    def handlers(self, hook_name: str) -> list[Any]:
        if self._chain != self._manager.chain:
            self._chain = list(self._manager.chain)
            self._candidates = {}
        if hook_name not in self._candidates:
            self._candidates[hook_name] = list(_candidates(self._chain, hook_name))
        found: list[Any] = []
        for addon, handler in self._candidates[hook_name]:
            if handler:
                found.append(handler)
            else:
                _collect_handlers([addon], hook_name, found)
        return found


def _candidates(chain: list[Any], hook_name: str) -> Iterator[_Candidate]:
    for addon in chain:
        is_built_in = type(addon).__module__.startswith("mitmproxy.")
        if not is_built_in or hasattr(addon, "addons"):
            yield _Candidate(addon, None)
        elif callable(getattr(addon, hook_name, None)):
            yield _Candidate(addon, getattr(addon, hook_name))


def _collect_handlers(addons: list[Any], hook_name: str, found: list[Any]) -> None:
    for addon in addons:
        handler = getattr(addon, hook_name, None)
        if handler is not None and callable(handler):
            found.append(handler)
        inner = getattr(addon, "addons", None)
        if inner:
            _collect_handlers(inner, hook_name, found)
