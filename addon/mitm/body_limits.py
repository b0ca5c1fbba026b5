"""How much of a body mitmproxy may hold for one request. Each limit is checked as a piece of the body arrives.

A served request is needed whole, so it is refused if it is too large. What is only passed on is streamed instead.
"""

from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as layers

from crosswire.addon.ingress import body
from crosswire.addon.ingress.budget import Share
from crosswire.addon.mitm import streaming

MAX_HELD_BYTES = 8 << 20  # Of a body that is only passed on. A larger one is streamed, as by `stream_large_bodies`.


def limit_served_upload(stream: layers.HttpStream, share: Share) -> None:
    """Raises `Failure` if the body is too large, or there is no room for it."""
    size = len(stream.request_body_buf)
    if size > body.MAX_REQUEST_BYTES:
        raise body.too_large()
    share.grow_upload_to(size)


def limit_passed_upload(stream: layers.HttpStream, share: Share) -> CommandGenerator[None]:
    """Raises `Failure` if the body must be held, and there is no room for it."""
    if stream.client_state != stream.state_consume_request_body:
        return
    size = len(stream.request_body_buf)
    if size <= MAX_HELD_BYTES or stream.flow.response or streaming.may_be_modified(stream.flow):
        share.grow_upload_to(size)
        return
    held = bytes(stream.request_body_buf)
    stream.request_body_buf.clear()
    share.release()
    stream.flow.request.stream = True
    yield from stream.start_request_stream()
    yield from stream.client_state(layers.RequestData(stream.stream_id, held))


def limit_passed_download(stream: layers.HttpStream) -> CommandGenerator[None]:
    if len(stream.response_body_buf) <= MAX_HELD_BYTES or streaming.may_be_modified(stream.flow):
        return
    assert stream.flow.response
    held = bytes(stream.response_body_buf)
    stream.response_body_buf.clear()
    stream.flow.response.stream = True
    yield from stream.start_response_stream()
    yield from stream.server_state(layers.ResponseData(stream.stream_id, held))
