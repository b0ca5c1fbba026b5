"""`crosswire check --probe`: tries providers through a real proxy, so by the same path as a client's requests."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import click

from crosswire.addon.cli import launch
from crosswire.addon.config import Config
from crosswire.addon.config.loading import read_sections
from crosswire.addon.provider.destination import Provider
from crosswire.addon.telemetry.transcript import one_line
from crosswire.protocol import Json, jsonio, sse

_SECONDS = 120
_TOOL = {
    "name": "get_weather",
    "description": "Gives the weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
_TRIALS: dict[str, tuple[str, Json]] = {
    "key": ("Say OK.", {}),
    "streaming": ("Count from one to twenty, in words.", {"stream": True}),
    "tool calling": ("Use the tool to get the weather in Paris.", {"tools": [{"type": "function", "function": _TOOL}]}),
}


def probe(config: Config, model: str | None) -> bool:
    routes: dict[str, Json] = {}
    for route in _routes(config, model):
        routes.setdefault(route["provider"] + (f" as {route['upstream_model']}" if model else ""), route)
    for name in () if model else [name for name in config.providers if name not in routes]:
        click.echo(f"{name}: not tried, as no route names one of its models; use `crosswire check MODEL --probe`.")
    if not routes:
        raise click.ClickException("Nothing was probed; name a model that goes to one of your providers.")
    with tempfile.TemporaryDirectory() as folder:
        # Each provider gets a route of its own, or a fallback would hide its failure.
        path = Path(folder, "routes.yaml")
        numbered = [route | {"model": f"probe-{number}"} for number, route in enumerate(routes.values())]
        providers = read_sections(config.path).model_dump(exclude_unset=True)["providers"]
        path.write_bytes(jsonio.dumps({"providers": providers, "routes": numbered, "store": "store", "offline": True}))
        with launch.in_background(path) as (port, _):
            results = [_try_provider(port, route) for route in numbered]
    return all(results)


def _routes(config: Config, model: str | None) -> Iterator[Json]:
    """The choices that `model` may reach. Without one, those that spell out a model."""
    for route in config.routes:
        match = route.pattern.fullmatch(model or route.label) if model or route.exact else None
        for choice in route.choices if match or not model else ():
            name = choice.upstream_model or ""
            name = (match.expand(name) or match[0]) if match else name
            if isinstance(choice.provider, Provider) and name and "\\" not in name:
                yield {"provider": choice.provider.name, "upstream_model": name, **choice.settings}
        if model and match:
            return
    for choice in config.defaults.values() if model else ():
        if isinstance(choice.provider, Provider):
            yield {"provider": choice.provider.name, "upstream_model": model}


def _try_provider(port: int, route: Json) -> bool:
    click.echo(f"{route['provider']} as {route['upstream_model']}:")
    works = True
    for trial, (prompt, more) in _TRIALS.items():
        problem = _problem(port, {"model": route["model"], "messages": [{"role": "user", "content": prompt}], **more})
        click.echo(f"  {trial}: {f'FAILED: {one_line(problem)}' if problem else 'ok'}")
        if problem and trial == "key":
            return False
        works = works and not problem
    return works


def _problem(port: int, request: Json) -> str | None:
    try:
        with closing(HTTPConnection(launch.LOOPBACK, port, timeout=_SECONDS)) as proxy:
            proxy.request("POST", "/v1/chat/completions", jsonio.dumps(request), {"content-type": "application/json"})
            reply = proxy.getresponse()
            body = reply.read()
    except (OSError, HTTPException) as error:
        return f"no answer ({error})"
    is_stream = reply.status == 200 and "stream" in request
    texts = map(sse.data_of, sse.Parser().feed(body)) if is_stream else [body]
    payloads = [jsonio.loads(text) for text in texts if text.strip() not in (b"", b"[DONE]")]
    if error_body := next((each["error"] for each in payloads if each.get("error")), None):
        return f"{error_body['message']}" + ("" if is_stream else f" (status {reply.status})")
    parts = [each.get("delta") or each.get("message") or {} for one in payloads for each in one.get("choices") or ()]
    if is_stream and sum(bool(part.get("content")) for part in parts) < 2:
        return "the text did not come in pieces"
    if "tools" in request and not any(part.get("tool_calls") for part in parts):
        return "the model did not call the tool"
    return None
