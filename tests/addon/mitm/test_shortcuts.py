import asyncio
from collections.abc import Mapping

import pytest
from mitmproxy import exceptions, http
from mitmproxy.proxy.layers.http import HttpRequestHook
from mitmproxy.test import taddons, tflow

from crosswire.addon.mitm import shortcuts

HEADERS = http.Headers([(b"Accept", b"a"), (b"accept", b"b"), (b"Empty", b""), (b"Odd", b"\xff\xc3\xa9")])


@pytest.mark.parametrize("name", ["accept", "ACCEPT", b"Accept", "empty", "odd", "absent"])
def test_a_header_is_read_as_mitmproxy_reads_it(name):
    assert shortcuts.get_header(HEADERS, name, "default") == Mapping.get(HEADERS, name, "default")


def test_a_message_of_the_wrong_type_is_still_refused():
    data = http.Response.make(200).data
    shortcuts.check_types(data)
    data.status_code = "200"
    with pytest.raises(TypeError, match="status_code"):
        shortcuts.check_types(data)


def test_every_addon_hears_a_hook_in_order_as_addons_come_and_go():
    heard = []

    class Listener:
        def __init__(self, name, error=None):
            self.name, self.error = name, error

        async def request(self, flow):
            heard.append(self.name)
            if self.error:
                raise self.error

    async def rounds():
        first = Listener("first")
        with taddons.context(first, Listener("broken", ValueError()), Listener("third")) as context:
            manager = context.master.addons
            dispatcher = shortcuts.Dispatcher(manager)
            await dispatcher.trigger_event(HttpRequestHook(tflow.tflow()))
            manager.remove(first)
            manager.add(Listener("halts", exceptions.AddonHalt()), Listener("never"))
            await dispatcher.trigger_event(HttpRequestHook(tflow.tflow()))

    asyncio.run(rounds())
    assert heard == ["first", "broken", "third", "broken", "third", "halts"]
