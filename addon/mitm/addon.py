"""The mitmproxy addon: its options, its life, and the guards that hold in every proxy mode."""

import asyncio
import gc
import logging
from pathlib import Path

from mitmproxy import ctx, http, tls
from mitmproxy.addonmanager import Loader
from mitmproxy.connection import Client
from mitmproxy.proxy import mode_specs, server_hooks
from mitmproxy.proxy.layer import NextLayer

from crosswire.addon import web
from crosswire.addon.config import ConfigError, load_config
from crosswire.addon.config.routes_file import SHIPPED, RoutesFile
from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress import access
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.mitm import connection, layer, shortcuts
from crosswire.addon.mitm.client_writer import Collector, response_for
from crosswire.addon.mitm.pool import Pool
from crosswire.addon.telemetry.transcript import FLOW_KEY

# The modes in which a client can present an access key.
_HTTP_MODES = (mode_specs.RegularMode, mode_specs.UpstreamMode, mode_specs.ReverseMode)

logger = logging.getLogger(__name__)


class Crosswire:
    def __init__(self) -> None:
        self._pool = Pool()
        self._file: RoutesFile | None = None
        self._gateway: Gateway | None = None
        self._chores: asyncio.Task[None] | None = None
        self._has_explained_ca = False

    def secrets(self) -> tuple[str, ...]:
        return self._gateway.services.config.secrets if self._gateway else ()

    def load(self, loader: Loader) -> None:
        loader.add_option("routes", str, "", "Crosswire's routes file. The default is routes.yaml beside addon/.")
        ctx.options.connection_strategy = "lazy"  # Or the vendor is dialled before any request is seen.
        if "flow_detail" in ctx.options and not ctx.options.has_changed("flow_detail"):
            ctx.options.flow_detail = 0  # Crosswire logs a line of its own.

    def configure(self, updated: set[str]) -> None:
        if "termlog_verbosity" in updated:
            _set_log_levels(ctx.options.termlog_verbosity)
        path = Path(ctx.options.routes).expanduser().absolute() if ctx.options.routes else SHIPPED
        if "routes" not in updated or (self._file and self._file.path == path):
            return
        self._file = RoutesFile(path)
        try:
            config = load_config(path)
        except ConfigError as error:
            logger.error("%s", error)  # At the start, this stops mitmproxy.
            return
        if self._gateway:
            self._gateway.services.reconfigure(config)
        else:
            self._gateway = Gateway(Services(config, self._pool.send, web.keeps_flows), self._refresh_config)
        logger.info("Crosswire routes by %s", path)

    def running(self) -> None:
        shortcuts.install(ctx.master)
        _tune_memory()
        self._chores = asyncio.create_task(self._do_chores())

    def done(self) -> asyncio.Task[None] | None:
        """mitmproxy awaits the task when it exits. When it reloads the script, it would refuse a coroutine."""
        if self._chores:
            self._chores.cancel()
        self._pool.close_idle(older_than=0)
        return asyncio.create_task(self._gateway.services.close()) if self._gateway else None

    def client_connected(self, client: Client) -> None:
        if client.error:
            return
        client.error = "Crosswire has no routes."  # Until it is let in, so that a fault here fails closed.
        if not self._gateway:
            return
        self._refresh_config()
        if layer.is_local(client) or (
            self._gateway.services.config.access_keys and isinstance(client.proxy_mode, _HTTP_MODES)
        ):
            client.error = None
            shortcuts.read_in_large_pieces(ctx.master.addons.get("proxyserver").connections[client.id])
        else:
            client.error = "Only this machine may connect."
            logger.warning("Refused %s: other machines need `access_keys` in the routes file.", client.peername[0])

    def client_disconnected(self, client: Client) -> None:
        if self._gateway:
            self._gateway.forget(client.id)

    def next_layer(self, next_layer: NextLayer) -> None:
        if self._gateway:
            layer.adopt(next_layer, self._gateway)

    def tls_clienthello(self, hello: tls.ClientHelloData) -> None:
        """In the modes that have no CONNECT, this is the first sight of the host's name."""
        address = hello.context.server.address
        if self._gateway and address and not isinstance(hello.context.client.proxy_mode, _HTTP_MODES):
            hello.ignore_connection = not self._gateway.services.config.decrypts(
                hello.client_hello.sni or address[0], address[1]
            )

    def tls_failed_client(self, data: tls.TlsData) -> None:
        """Clients retry for minutes, so this is said once."""
        if "trust" in (data.conn.error or "") and not self._has_explained_ca:
            self._has_explained_ca = True
            logger.warning(
                "A client seems not to trust Crosswire's CA: start it with `crosswire run`, or give it %s as "
                "NODE_EXTRA_CA_CERTS, CODEX_CA_CERTIFICATE or SSL_CERT_FILE.",
                Path(ctx.options.confdir).expanduser() / "mitmproxy-ca-cert.pem",
            )

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        if data.client is not connection.OWNER and (not self._gateway or self._gateway.services.config.offline):
            data.server.error = "Crosswire is offline."

    async def request(self, flow: http.HTTPFlow) -> None:
        """The carrier takes every live request. This is for replayed ones, and fails closed for any other."""
        is_from_file = not flow.live
        if is_from_file or (FLOW_KEY in flow.metadata and not flow.is_replay):
            return
        flow.response = http.Response.make(500, "Crosswire could not take this request, so it went nowhere.")
        if flow.is_replay and self._gateway:
            request = _replayed(flow)
            verdict = self._gateway.admit(request)
            if isinstance(verdict, Answer):
                flow.response = response_for(verdict)
            elif verdict == "pass" or not await self._gateway.serve(
                request, Collector(flow, self._gateway.services.config)
            ):
                flow.response = None

    def _refresh_config(self) -> None:
        if self._file and self._gateway and (config := self._file.changed()):
            self._gateway.services.reconfigure(config)

    async def _do_chores(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._refresh_config()
            self._pool.close_idle()


def _replayed(flow: http.HTTPFlow) -> Incoming:
    request = flow.request
    is_own = request.port == flow.client_conn.sockname[1] and access.names_this_machine(request.host, "")
    fields = list(request.headers.fields)
    place = request.method, request.scheme, request.host, request.port, request.path
    return Incoming(*place, fields, is_own, is_local=True, local_address="", body=request.raw_content or b"")


def _set_log_levels(verbosity: str) -> None:
    """mitmproxy builds every record, even those that nothing prints, and logs each connection twice."""
    quiet = verbosity in ("warn", "error") and not ctx.master.addons.get("eventstore")
    logging.getLogger("crosswire").setLevel(logging.WARNING if quiet else logging.NOTSET)
    logging.getLogger("mitmproxy.proxy.server").setLevel(logging.NOTSET if verbosity == "debug" else logging.WARNING)


def _tune_memory() -> None:
    gc.freeze()  # What is loaded by now lives for good, so the collector need not walk it.
    gc.set_threshold(10_000, 4, 5)  # Nor a long request's thousands of objects, which are freed once it is answered.
    # glibc keeps twice the largest block that it has freed. Less than a request needs means page faults on every one.
    bytes(4 << 20)
