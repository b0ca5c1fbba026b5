"""The mitmproxy addon: its options, its life, and the guards that hold in every proxy mode."""

import asyncio
import logging
import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from mitmproxy import ctx, http, tls
from mitmproxy.addonmanager import Loader
from mitmproxy.connection import Client
from mitmproxy.proxy import mode_specs, server_hooks
from mitmproxy.proxy.layer import NextLayer

from crosswire.addon import web
from crosswire.addon.config import Config, ConfigError, load_config
from crosswire.addon.config.routes_file import SHIPPED, RoutesFile
from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.gateway.services import Services
from crosswire.addon.gateway.warm_up import first_endpoint, warm_up
from crosswire.addon.mitm import client_socket, dialling, draining, hooks, layer, replay, server_options, settings
from crosswire.addon.mitm.head import is_local
from crosswire.addon.mitm.stream import Traffic
from crosswire.addon.telemetry.transcript import FLOW_KEY
from crosswire.addon.upstream.pool import Pool
from crosswire.addon.web import status

# The modes in which a client can present an access key.
_HTTP_MODES = (mode_specs.RegularMode, mode_specs.UpstreamMode, mode_specs.ReverseMode)
_CHORE_SECONDS = 1

logger = logging.getLogger(__name__)


class Crosswire:
    name = layer.ADDON_NAME

    def __init__(self) -> None:
        self.traffic: Traffic | None = None  # None until a routes file has been read.
        self._pool = Pool(server_options.read)
        self._file: RoutesFile | None = None
        self._undo = ExitStack()  # Everything that is changed in mitmproxy, for `done` to put back.
        self._has_explained_ca = False

    def secrets(self) -> tuple[str, ...]:
        config = self._config
        if config is None:
            return ()
        return config.secrets

    def load(self, loader: Loader) -> None:
        loader.add_option("routes", str, "", "Crosswire's routes file. The default is routes.yaml beside addon/.")
        loader.add_option("later_routes", str, "", "A routes file that takes the place of `routes` once it exists.")
        loader.add_option("warm", str, "", "CLIENT_PROTOCOL:MODEL, whose provider is connected to at the start.")
        loader.add_option("drain_seconds", int, draining.DEFAULT_SECONDS, "How long requests may go on after SIGTERM.")
        self._undo.enter_context(settings.log_levels_restored())
        # Otherwise the vendor is dialled before any request is seen.
        self._undo.enter_context(settings.option_set("connection_strategy", "lazy"))
        if "flow_detail" in ctx.options and not ctx.options.has_changed("flow_detail"):
            self._undo.enter_context(settings.option_set("flow_detail", 0))  # Crosswire logs a line of its own.

    def configure(self, updated: set[str]) -> None:
        settings.option.cache_clear()
        if "termlog_verbosity" in updated:
            settings.set_log_levels(ctx.options.termlog_verbosity)
        if "routes" not in updated:
            return
        path = SHIPPED
        if ctx.options.routes:
            path = Path(ctx.options.routes).expanduser().absolute()
        if self._file is None or self._file.path != path:
            self._use_routes_file(path)

    def running(self) -> None:
        self._undo.enter_context(hooks.fast_dispatch(ctx.master))
        self._pool.start()
        self._undo.callback(self._pool.close)
        chores = asyncio.create_task(self._do_chores())
        self._undo.callback(chores.cancel)
        if self.traffic:
            self._undo.enter_context(draining.on_sigterm(self.traffic))
            services = self.traffic.gateway.services
            self._connect_ahead(services.config)
            warming = asyncio.create_task(warm_up(services))
            self._undo.callback(warming.cancel)

    def done(self) -> asyncio.Task[None] | None:
        """mitmproxy awaits the task when it exits. When it reloads the script, it would refuse a coroutine."""
        self._undo.close()
        if self.traffic is None:
            return None
        return asyncio.create_task(self.traffic.gateway.services.close())

    def client_connected(self, client: Client) -> None:
        if client.error:
            return
        client.error = "Crosswire has no routes."  # Until it is let in, so that a fault here fails closed.
        self._refresh_config()
        config = self._config
        if config is None:
            return
        can_present_key = bool(config.access_keys) and isinstance(client.proxy_mode, _HTTP_MODES)
        if is_local(client) or can_present_key:
            client.error = None
        else:
            client.error = "Only this machine may connect."
            logger.warning("Refused %s: other machines need `access_keys` in the routes file.", client.peername[0])

    def client_disconnected(self, client: Client) -> None:
        client_socket.ensure_closed(client)
        if self.traffic:
            self.traffic.forget(client.id)

    def next_layer(self, next_layer: NextLayer) -> None:
        if self.traffic:
            layer.adopt(next_layer)

    def tls_clienthello(self, hello: tls.ClientHelloData) -> None:
        """In the modes that have no CONNECT, this is the first sight of the host's name."""
        config = self._config
        address = hello.context.server.address
        if config is None or address is None or isinstance(hello.context.client.proxy_mode, _HTTP_MODES):
            return
        host = hello.client_hello.sni or address[0]
        hello.ignore_connection = not config.decrypts(host, address[1])

    def tls_failed_client(self, data: tls.TlsData) -> None:
        """Clients retry for minutes, so this is said once."""
        if "trust" in (data.conn.error or "") and not self._has_explained_ca:
            self._has_explained_ca = True
            logger.warning(
                "A client seems not to trust Crosswire's CA: start it with `crosswire run`, or give it %s as "
                "NODE_EXTRA_CA_CERTS, CODEX_CA_CERTIFICATE or SSL_CERT_FILE.",
                Path(ctx.options.confdir).expanduser() / "mitmproxy-ca-cert.pem",
            )

    async def crosswire_destination(self, destination: dialling.RequestedHost) -> None:
        if self._config:
            await dialling.judge_name(destination, self._config)

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        config = self._config
        if config is None or config.offline:
            data.server.error = "Crosswire is offline."

    async def server_connected(self, data: server_hooks.ServerConnectionHookData) -> None:
        if self._config and not is_local(data.client):
            await dialling.judge_connection(data.client, data.server, self._config)

    async def request(self, flow: http.HTTPFlow) -> None:
        """Our streams take every live request. This is for replayed ones, and fails closed for any other."""
        is_from_file = not flow.live
        was_admitted = FLOW_KEY in flow.metadata and not flow.is_replay
        if is_from_file or was_admitted:
            return
        flow.response = http.Response.make(500, "Crosswire could not take this request, so it went nowhere.")
        if flow.is_replay and self.traffic:
            await replay.serve(flow, self.traffic.gateway)

    @property
    def _config(self) -> Config | None:
        if self.traffic is None:
            return None
        return self.traffic.gateway.services.config

    def _use_routes_file(self, path: Path) -> None:
        self._file = RoutesFile(path)
        try:
            config = load_config(path)
        except ConfigError as error:
            logger.error("%s", error)  # At the start, this stops mitmproxy.
            return
        if self.traffic:
            self.traffic.gateway.services.reconfigure(config)
        else:
            services = Services(config, self._pool.send, web.keeps_flows)
            services.status_page = partial(status.answer, services)
            self.traffic = Traffic(Gateway(services, self._refresh_config))
        logger.info("Crosswire routes by %s", path)

    def _connect_ahead(self, config: Config) -> None:
        client_protocol, _, model = ctx.options.warm.partition(":")
        endpoint = first_endpoint(config, client_protocol, model)
        if endpoint:
            self._pool.warm(endpoint)

    def _refresh_config(self) -> None:
        # `crosswire use` makes the user's own file while the shipped one is in use.
        later = settings.option("later_routes")
        if later and os.path.exists(later):
            ctx.options.update(routes=later, later_routes="")
        if self._file is None or self.traffic is None:
            return
        config = self._file.changed()
        if config:
            self.traffic.gateway.services.reconfigure(config)
            self._pool.forget_hosts()  # Some may no longer be providers.

    async def _do_chores(self) -> None:
        while True:
            await asyncio.sleep(_CHORE_SECONDS)
            self._refresh_config()
            if self.traffic:
                self.traffic.gateway.services.prefixes.trim()
