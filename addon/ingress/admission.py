"""Decides from its head alone whether a request is served here, passed on untouched, or answered at once."""

from typing import Literal
from urllib.parse import urlsplit

from crosswire.addon.config import Config
from crosswire.addon.ingress import access, body, credentials, endpoints
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.routing import routes
from crosswire.translation import Failure, registry
from crosswire.translation.failure import shorten

type Verdict = Literal["serve", "pass"] | Answer

STATUS_PAGE = ""  # A request's path has no slash at its end.
OWN_PAGES = (STATUS_PAGE, "/healthz", "/metrics")
_PROBES = ("/api/hello", "/v1/oauth/hello")  # Claude Code will not start unless these answer.
_ACCOUNT_CHECK = "/wham/accounts/check"  # Nor will Codex, with a ChatGPT login.
_PROBED_HOSTS = ("platform.claude.com",)  # It holds logins, so it is decrypted only to be answered offline.


def admit(request: Incoming, config: Config) -> Verdict:
    """Raises `Failure` for a request that may not be made. For CONNECT, to serve is to decrypt."""
    access.check_machine(request, config)
    if not request.is_own_address and not config.decrypts(request.host, request.port):
        if not config.offline:
            return "pass"
        if request.host not in _PROBED_HOSTS:
            raise Failure(403, f"Crosswire is offline, and {request.host} is not one of its providers.")
    if request.method == "CONNECT":
        return "serve"
    if is_model_websocket(request):
        if not endpoints.wire_of(request).socket_mode:
            raise Failure(426, "Crosswire serves this endpoint over HTTP, not WebSocket. Use POST.")
        access.check_not_a_web_page(request, config)
        return "serve"

    call = endpoints.recognise(request.method, request.path)
    if call and call.action == "models" and config.uses_original and may_pass(request, config):
        return "pass"  # The vendor's own list is the true one.
    if call or request.is_own_address:
        access.check_not_a_web_page(request, config)
    is_own_page = request.is_own_address and request.path in OWN_PAGES
    if not call and not is_own_page:
        return _side_request(request, config)
    _check_declared_length(request)
    return "serve"


def may_pass(request: Incoming, config: Config) -> bool:
    return not (request.is_own_address or config.offline or credentials.has_only_placeholder(request))


def check_search(request: Incoming, call: endpoints.Call, config: Config) -> None:
    """Codex's web search holds conversation text, so it may go only to the vendor that its model is routed to."""
    if not may_pass(request, config):
        raise _not_passed(request, config)
    try:
        model = body.read_payload(request)["model"]
    except Failure as failure:
        if failure.status != 400:
            raise  # It is past a limit, and may well name a model.
        is_chosen = config.sends_to(request.host)
    else:
        plan = routes.plan(config, model, endpoints.protocol_of(request), endpoints.addressed_base(request, call))
        is_chosen = urlsplit(plan.destinations[0].provider.base_url).hostname == request.host.lower()
    if not is_chosen:
        raise Failure(404, f"Crosswire does not pass this search on: its model is not routed to {request.host}.")


def is_model_websocket(request: Incoming) -> bool:
    """A WebSocket at a path that generates replies. Passed on, it would take prompts past the routes."""
    if request.named.get(b"upgrade", b"").lower() != b"websocket":
        return False
    call = endpoints.recognise("POST", request.path)
    return call is not None and call.action == "generate"


def _check_declared_length(request: Incoming) -> None:
    length = request.named.get(b"content-length", b"")
    if length.isdigit() and int(length) > body.MAX_REQUEST_BYTES:
        raise body.too_large()


def _side_request(request: Incoming, config: Config) -> Verdict:
    """For what is no model request, such as a login or telemetry."""
    if may_pass(request, config):
        return "pass"
    if request.path.endswith(_PROBES):
        return Answer.json({})
    account_id = request.named.get(b"chatgpt-account-id")
    if account_id and request.path.endswith(_ACCOUNT_CHECK):
        account = {
            "id": account_id.decode(errors="replace"),
            "workspace_backend_origin": "NO_CONSTRAINT",
            "account_routing_override": "NO_CONSTRAINT",
        }
        return Answer.json({"accounts": [account]})
    raise _not_passed(request, config)


def _not_passed(request: Incoming, config: Config) -> Failure:
    if request.is_own_address:
        hint = f"It serves {', '.join(_generating_endpoints())}."
    elif config.offline:
        hint = "It is offline."
    else:
        hint = "It has only a placeholder for a key."
    return Failure(404, f"Crosswire does not answer or pass on {request.method} {shorten(request.path, 200)}. {hint}")


def _generating_endpoints() -> list[str]:
    return [
        f"{endpoint.method} /v1{endpoint.path}"
        for wire in registry.WIRES.values()
        for endpoint in wire.endpoints
        if endpoint.action == "generate"
    ]
