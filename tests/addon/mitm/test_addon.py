import asyncio
import gc
import logging

from mitmproxy import exceptions, hooks, http
from mitmproxy.addons.anticomp import AntiComp
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.addons.upstream_auth import UpstreamAuth
from mitmproxy.proxy.layers.http import HttpRequestHook
from mitmproxy.test import taddons, tflow

from crosswire.addon.mitm.addon import Crosswire
from crosswire.addon.mitm.hooks import Dispatcher, fast_dispatch


def test_unloading_puts_back_everything_that_loading_changed(tmp_path):
    routes = tmp_path / "routes.yaml"
    routes.write_text(f"offline: true\nstore: {tmp_path / 'store'}\n")

    def observe(master):
        return (
            master.options.connection_strategy,
            master.addons.trigger_event,
            master.addons.handle_lifecycle,
            list(master._legacy_log_events.filters),
            logging.getLogger("mitmproxy.proxy.server").level,
            http.Headers.get,
            http.MessageData.__post_init__,
            gc.get_threshold(),
        )

    async def load_and_unload():
        with taddons.context(Proxyserver(), TlsConfig(), UpstreamAuth()) as context:
            master = context.master
            master.options.add_option("termlog_verbosity", str, "info", "")
            before = observe(master)
            addon = Crosswire()
            master.addons.add(addon)
            context.configure(addon, routes=str(routes), termlog_verbosity="warn")
            await master.addons.invoke_addon(addon, hooks.RunningHook())
            assert observe(master) != before
            await master.addons.invoke_addon(addon, hooks.DoneHook())
            assert observe(master) == before

    asyncio.run(load_and_unload())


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
        third = Listener("third")
        with taddons.context(first, Listener("broken", ValueError()), third) as context:
            manager = context.master.addons
            dispatcher = Dispatcher(context.master)
            await dispatcher.handle_lifecycle(HttpRequestHook(tflow.tflow()))
            manager.remove(first)
            third.addons = [Listener("child")]
            manager.add(Listener("halts", exceptions.AddonHalt()), Listener("never"))
            await dispatcher.handle_lifecycle(HttpRequestHook(tflow.tflow()))

    asyncio.run(rounds())
    assert heard == ["first", "broken", "third", "broken", "third", "child", "halts"]


def test_a_built_in_addon_acts_as_soon_as_its_option_is_set():
    async def encodings():
        with taddons.context(AntiComp()) as context, fast_dispatch(context.master):
            found = []
            for is_on in (False, True, False):
                context.options.anticomp = is_on
                flow = tflow.tflow()
                await context.master.addons.handle_lifecycle(HttpRequestHook(flow))
                found.append(flow.request.headers.get("accept-encoding"))
            return found

    assert asyncio.run(encodings()) == [None, "identity", None]
