"""`crosswire translate`: a file through the same translation as the proxy's."""

from collections.abc import Iterable
from typing import BinaryIO

import click

from crosswire.protocol import Json, Protocol, jsonio
from crosswire.translation import Exchange, Loss, new_context
from crosswire.translation.registry import WIRES

_STREAM_OPENINGS = ("data:", "event:", "id:", "retry:", ":")


def translate(
    source: Protocol, target: Protocol, file: BinaryIO, request_file: BinaryIO | None, from_url: Json
) -> None:
    """`from_url` holds the request's fields that its protocol keeps out of the body."""
    text = _read(file)
    is_stream = text.startswith(_STREAM_OPENINGS) or (text.startswith("[") and WIRES[source].has_array_streams)
    if not is_stream:
        payload = jsonio.loads(text)
        if not isinstance(payload, dict):
            raise click.ClickException(f"{file.name} holds neither a JSON object nor a stream of events.")
        if not _is_reply(payload):
            _translate_request(Exchange(source, target, payload | from_url, new_context()))
            return
    request = None
    if request_file:
        request = jsonio.loads(_read(request_file))
    if isinstance(request, dict):
        request = {"model": ""} | request | from_url
    # A reply goes from the provider to the client, so here the target is the client's protocol.
    _translate_reply(Exchange(target, source, request, new_context()), text.encode(), is_stream=is_stream)


def _is_reply(payload: Json) -> bool:
    return "error" in payload or any(wire.is_reply(payload) for wire in WIRES.values())


def _translate_request(exchange: Exchange) -> None:
    click.echo(jsonio.dumps(exchange.request))
    _print_losses(exchange.losses)


def _translate_reply(exchange: Exchange, body: bytes, *, is_stream: bool) -> None:
    exchange.losses.clear()  # So far, they are those of the request.
    reply = exchange.reply(stream=is_stream)
    output = reply.feed(body) + reply.end()
    if is_stream:
        if reply.failure:
            output += reply.fail(reply.failure)
        click.echo(output, nl=False)
    elif not reply.failure:
        click.echo(output)
    _print_losses(exchange.losses)
    if reply.failure:
        raise reply.failure


def _print_losses(losses: Iterable[Loss]) -> None:
    for loss in losses:
        click.echo(f"lost {loss.path}: {loss.reason}", err=True)


def _read(file: BinaryIO) -> str:
    try:
        return file.read().decode("utf-8-sig").lstrip()
    except UnicodeDecodeError:
        raise click.ClickException(f"{file.name} is not text in UTF-8; save it as UTF-8.") from None
