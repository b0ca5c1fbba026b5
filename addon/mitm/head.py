"""A request's head as the client sent it. Its flow, which other addons see and may save, has no credentials."""

from mitmproxy import http
from mitmproxy.connection import Client
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.mode_specs import ReverseMode

from crosswire.addon.ingress import access, credentials
from crosswire.addon.ingress.budget import Share
from crosswire.addon.ingress.request import Incoming
from crosswire.protocol import Header

_PROXY_AUTHORIZATION = b"proxy-authorization"


def is_local(client: Client) -> bool:
    peer = client.peername[0]
    return access.is_loopback(peer) or peer == client.sockname[0]


class RealHead:
    """Made before mitmproxy rewrites the request. `tunnel` is the head of the CONNECT that the request came through."""

    def __init__(self, request: http.Request, context: Context, mode: HTTPMode, tunnel: "RealHead | None") -> None:
        self._context = context
        self._headers = request.headers.fields
        self._target = request.data.path
        self._login = _proxy_login(request)
        self._proxy_credentials: bytes = self._login
        if tunnel and tunnel._proxy_credentials:
            self._proxy_credentials = tunnel._proxy_credentials

        self._host: str | None = None  # Set where the flow's own host is not the one that the client named.
        if isinstance(context.client.proxy_mode, ReverseMode):
            self._names_no_other_host = True
            self._host = request.pretty_host
        elif mode is HTTPMode.transparent:
            self._names_no_other_host = False
            if tunnel is None:
                self._host = context.client.sni or request.pretty_host or None
        else:
            self._names_no_other_host = not request.data.host  # As in `POST /v1/... HTTP/1.1`.

    def hide_credentials(self, flow: http.HTTPFlow, request: http.Request) -> None:
        credentials.remember(flow, self._headers, self._target)
        shown = credentials.hide_headers(self._headers)
        if self._login:
            shown = tuple(field for field in shown if field[0].lower() != _PROXY_AUTHORIZATION)
            if self._context.options.proxyauth:  # mitmproxy's own login reads the header, and then removes it.
                shown += ((_PROXY_AUTHORIZATION, self._login),)
        request.headers.fields = shown
        request.data.path = credentials.hide_query(self._target)

    def with_credentials(self, shown: http.Request) -> http.Request:
        """The request to pass on."""
        request = shown.copy()
        request.headers.fields = tuple(self._restore_headers(shown))
        request.data.path = self._restore_target(shown)
        return request

    def incoming(self, shown: http.Request, share: Share) -> Incoming:
        """The request for the gateway, with any changes that other addons have made to its flow."""
        client = self._context.client
        local_address, local_port = client.sockname[:2]
        is_own_address = self._names_no_other_host
        if not is_own_address and shown.port == local_port:
            is_own_address = access.names_this_machine(shown.host, local_address)
        host = self._host
        if host is None:
            host = shown.host
        return Incoming(
            method=shown.method,
            scheme=shown.scheme,
            host=host,
            port=shown.port,
            target=self._restore_target(shown).decode(errors="replace"),
            headers=self._restore_headers(shown),
            is_own_address=is_own_address,
            is_local=is_local(client),
            local_address=local_address,
            proxy_credentials=self._proxy_credentials,
            body=shown.data.content or b"",
            share=share,
        )

    def _restore_headers(self, shown: http.Request) -> list[Header]:
        return credentials.restore_headers(shown.headers.fields, self._headers)

    def _restore_target(self, shown: http.Request) -> bytes:
        return credentials.restore_query(shown.data.path, self._target)


def _proxy_login(request: http.Request) -> bytes:
    for name, value in request.headers.fields:
        if name.lower() == _PROXY_AUTHORIZATION:
            return value
    return b""
