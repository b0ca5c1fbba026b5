"""Calls addons' hooks as mitmproxy does, at a fraction of the cost.

A request fires eight hooks, and for each mitmproxy sets up a context manager, a coroutine and two generators for every
one of its forty addons, though few have that hook. Here mitmproxy's own addons are asked once, and left out while their
option is not set. All others are asked each time, so their hooks may come and go.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from logging import LogRecord
from typing import Any, NamedTuple

from mitmproxy import exceptions, flow, hooks, log
from mitmproxy.addonmanager import safecall
from mitmproxy.master import Master

# Built-in addons that do nothing to a flow without this option, but take their time to find that out.
_SWITCHES = {
    "anticache": "anticache",
    "anticomp": "anticomp",
    "blocklist": "block_list",
    "maplocal": "map_local",
    "mapremote": "map_remote",
    "modifybody": "modify_body",
    "modifyheaders": "modify_headers",
    "stickyauth": "stickyauth",
    "stickycookie": "stickycookie",
}


class _Candidate(NamedTuple):
    addon: Any
    handler: Any  # None if the addon must be asked each time.


@contextmanager
def fast_dispatch(master: Master) -> Iterator[None]:
    manager = master.addons
    dispatcher = Dispatcher(master)

    def is_heard(record: LogRecord) -> bool:
        return bool(dispatcher.handlers(log.AddLogHook.name))

    # Every log line would wake the event loop for the deprecated `add_log` hook, even if no addon has it.
    master._legacy_log_events.addFilter(is_heard)
    master.options.changed.connect(dispatcher.on_options_changed)
    manager.handle_lifecycle = dispatcher.handle_lifecycle  # type: ignore[method-assign]
    try:
        yield
    finally:
        del manager.handle_lifecycle
        master.options.changed.disconnect(dispatcher.on_options_changed)
        master._legacy_log_events.removeFilter(is_heard)


class Dispatcher:
    def __init__(self, master: Master) -> None:
        self._master = master
        self._chain: list[Any] = []
        self._candidates: dict[str, list[_Candidate]] = {}  # For each hook, the addons of that chain that may have it.

    async def handle_lifecycle(self, event: hooks.Hook) -> None:
        arguments = event.args()
        await _call_each(self.handlers(event.name), arguments)
        if isinstance(arguments[0], flow.Flow):
            handlers = self.handlers(hooks.UpdateHook.name)
            if handlers:
                await _call_each(handlers, [arguments[:1]])

    def on_options_changed(self, updated: set[str]) -> None:
        self._candidates = {}

    def handlers(self, hook_name: str) -> list[Any]:
        chain = self._master.addons.chain
        if self._chain != chain:
            self._chain = list(chain)
            self._candidates = {}
        if hook_name not in self._candidates:
            self._candidates[hook_name] = list(self._find_candidates(hook_name))
        found: list[Any] = []
        for addon, handler in self._candidates[hook_name]:
            if handler:
                found.append(handler)
            else:
                _collect_handlers([addon], hook_name, found)
        return found

    def _find_candidates(self, hook_name: str) -> Iterator[_Candidate]:
        for addon in self._chain:
            is_built_in = type(addon).__module__.startswith("mitmproxy.")
            if not is_built_in or hasattr(addon, "addons"):
                yield _Candidate(addon, None)
            elif callable(getattr(addon, hook_name, None)) and not self._is_switched_off(addon):
                yield _Candidate(addon, getattr(addon, hook_name))

    def _is_switched_off(self, addon: Any) -> bool:
        option = _SWITCHES.get(type(addon).__name__.lower())
        return option is not None and not getattr(self._master.options, option)


async def _call_each(handlers: list[Any], arguments: list[Any]) -> None:
    for handler in handlers:
        try:
            result = handler(*arguments)
            if result is not None and inspect.isawaitable(result):
                await result
        except exceptions.AddonHalt:
            return
        except Exception:
            with safecall():  # Logs it in mitmproxy's words.
                raise


def _collect_handlers(addons: list[Any], hook_name: str, found: list[Any]) -> None:
    for addon in addons:
        handler = getattr(addon, hook_name, None)
        if handler is not None and callable(handler):
            found.append(handler)
        inner = getattr(addon, "addons", None)
        if inner:
            _collect_handlers(inner, hook_name, found)
