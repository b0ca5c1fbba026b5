"""Translation with no proxy. This is the one place below the addon that reads the clock or draws a seed."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping

from crosswire.protocol import Json, Protocol, jsonio
from crosswire.translation.context import Context, Target
from crosswire.translation.exchange import Exchange
from crosswire.translation.failure import Failure

_VENDOR = Target()


def new_context(target: Target | None = None, recalled: Mapping[str, str] | None = None) -> Context:
    return Context(secrets.token_hex(12), int(time.time()), target or _VENDOR, recalled or {})


def translate_request(request_protocol: Protocol, provider_protocol: Protocol, payload: Json) -> Json:
    """The provider's request. Raises `Failure` for one that is malformed or cannot be carried."""
    if payload is None:  # To an `Exchange` that would mean a reply with no request.
        raise Failure(400, "the request must be a JSON object")
    return _exchange(request_protocol, provider_protocol, payload).request


def translate_response(
    request_protocol: Protocol, provider_protocol: Protocol, payload: Json, request: Json | None = None
) -> Json:
    """The client's reply. Raises `Failure` for an error or a broken reply.

    Give the client's `request` too, so that its tools and stop sequences are honoured.
    """
    reply = _exchange(request_protocol, provider_protocol, request).reply(stream=False)
    reply.feed(jsonio.dumps(jsonio.without_lone_surrogates(payload)))
    body = reply.end()
    if reply.failure:
        raise reply.failure
    response: Json = jsonio.loads(body)
    return response


def translate_stream(
    request_protocol: Protocol, provider_protocol: Protocol, chunks: Iterable[bytes], request: Json | None = None
) -> Iterator[bytes]:
    """The client's stream. A failure or an early end becomes the error event of its protocol."""
    reply = _exchange(request_protocol, provider_protocol, request).reply(stream=True)
    for chunk in chunks:
        data = reply.feed(chunk)
        if data:
            yield data
        if reply.is_over:
            break
    data = reply.end()
    if data:
        yield data
    if reply.failure:
        yield reply.fail(reply.failure)


def _exchange(request_protocol: Protocol, provider_protocol: Protocol, request: Json | None) -> Exchange:
    return Exchange(request_protocol, provider_protocol, jsonio.without_lone_surrogates(request), new_context())
