"""Recognises a request by the end of its path, whatever comes before that."""

import re
from functools import lru_cache
from typing import NamedTuple

from crosswire.addon.ingress.request import Incoming
from crosswire.addon.upstream.interface import USUAL_PORTS
from crosswire.protocol import Protocol
from crosswire.translation import registry
from crosswire.translation.wire import Action, Endpoint, Wire

_OTHER_APIS = re.compile(r"/threads/thread_|/operations(/|$)")  # OpenAI's Assistants, and Google's long jobs.


class Call(NamedTuple):
    """What a request's method and path ask for."""

    action: Action
    protocol: Protocol | None  # None where several share the path, as for the list of models.
    prefix: str  # What comes before the endpoint's own path, such as `/v1`.
    name: str  # Of the response or the model in the path.
    endpoint: Endpoint


@lru_cache(maxsize=256)
def recognise(method: str, path: str) -> Call | None:
    matches = registry.find_endpoints(method, path)
    if not matches or _OTHER_APIS.search(path):
        return None
    first = matches[0]
    protocol: Protocol | None = first.wire.name
    if sum(match.endpoint == first.endpoint for match in matches) > 1:
        protocol = None
    return Call(first.endpoint.action, protocol, first.prefix, first.name, first.endpoint)


def wire_of(request: Incoming) -> Wire:
    """The protocol in which to answer any request at all."""
    call = recognise(request.method, request.path) or recognise("POST", request.path)
    if call and call.protocol:
        return registry.WIRES[call.protocol]
    for wire in registry.WIRES.values():
        if wire.claims(request.named) or wire.claims_address(request.path, request.query):
            return wire
    return registry.COMMONEST


def protocol_of(request: Incoming) -> Protocol:
    return wire_of(request).name


def addressed_base(request: Incoming, call: Call) -> str | None:
    """The base URL that an intercepted client used."""
    if request.is_own_address:
        return None
    authority = request.host
    if ":" in authority:
        authority = f"[{authority}]"
    if request.port != USUAL_PORTS.get(request.scheme):
        authority += f":{request.port}"
    return f"{request.scheme}://{authority}{call.prefix}"
