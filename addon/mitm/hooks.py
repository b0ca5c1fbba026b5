"""Calls addons' hooks as mitmproxy does, at a fraction of the cost.

A request fires eight hooks, and for each mitmproxy sets up a context manager, a coroutine and two generators for every
one of its forty addons, though few have that hook. Here those that lack it are skipped. Nothing is cached, so hooks
and addons may come and go at any time.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from logging import LogRecord
from typing import Any

from mitmproxy import exceptions, hooks, log
from mitmproxy.addonmanager import AddonManager, safecall
from mitmproxy.master import Master


@contextmanager
def fast_dispatch(master: Master) -> Iterator[None]:
    manager = master.addons

    def is_heard(record: LogRecord) -> bool:
        return bool(_handlers(manager.chain, log.AddLogHook.name))

    # Every log line would wake the event loop for the deprecated `add_log` hook, even if no addon has it.
    master._legacy_log_events.addFilter(is_heard)
    manager.trigger_event = partial(trigger_event, manager)  # type: ignore[method-assign]
    try:
        yield
    finally:
        del manager.trigger_event
        master._legacy_log_events.removeFilter(is_heard)


async def trigger_event(manager: AddonManager, event: hooks.Hook) -> None:
    arguments = event.args()
    for handler in _handlers(manager.chain, event.name):
        try:
            result = handler(*arguments)
            if result is not None and inspect.isawaitable(result):
                await result
        except exceptions.AddonHalt:
            return
        except Exception:
            with safecall():  # Logs it in mitmproxy's words.
                raise


def _handlers(addons: list[Any], hook_name: str) -> list[Any]:
    found = []
    for addon in addons:
        handler = getattr(addon, hook_name, None)
        if handler is not None and callable(handler):
            found.append(handler)
        if hasattr(addon, "addons"):
            found += _handlers(addon.addons, hook_name)
    return found
