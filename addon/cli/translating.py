"""`crosswire translate`: a file through the same translation as the proxy's."""

from typing import BinaryIO

import click

from crosswire.protocol import Protocol, jsonio
from crosswire.translation import Exchange, new_context


def translate(source: Protocol, target: Protocol, file: BinaryIO, request_file: BinaryIO | None) -> None:
    text = _read(file)
    is_stream = text.startswith(("data:", "event:", "id:", "retry:", ":"))
    payload = None if is_stream else jsonio.loads(text)
    if not is_stream and not isinstance(payload, dict):
        raise click.ClickException(f"{file.name} holds neither a JSON object nor a stream of events.")
    if payload is not None and not payload.keys() & {"choices", "output", "content", "error"}:
        exchange = Exchange(source, target, payload, new_context())
        losses, failure = exchange.losses, None
        click.echo(jsonio.dumps(exchange.request))
    else:
        exchange = Exchange(target, source, jsonio.loads(_read(request_file)) if request_file else None, new_context())
        exchange.losses.clear()  # Those are the request's.
        reply = exchange.reply(stream=is_stream)
        output = reply.feed(text.encode()) + reply.end()
        losses, failure = exchange.losses, reply.failure
        click.echo(output + (reply.fail(failure) if failure and is_stream else b""), nl=not (is_stream or failure))
    for loss in losses:
        click.echo(f"lost {loss.path}: {loss.reason}", err=True)
    if failure:
        raise failure


def _read(file: BinaryIO) -> str:
    try:
        return file.read().decode("utf-8-sig").lstrip()
    except UnicodeDecodeError:
        raise click.ClickException(f"{file.name} is not text in UTF-8; save it as UTF-8.") from None
