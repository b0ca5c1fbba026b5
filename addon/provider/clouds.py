"""Fits a finished request to a cloud that serves a protocol in a way of its own.

A preset says how under `cloud.requests.PROTOCOL`:

    paths         What follows the base URL, for `generate`, `stream` and `count`. `{model}` moves there from the body.
    header_words  For a header that is a list, the words that the cloud takes. It rejects a request with any other.
    renamed       The cloud's own spelling of a word, or of a header's value.
    body_headers  Headers that go in the body instead, each with its field.
    drop          Fields that it rejects, as dotted paths in which `*` is each item of a list.
"""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.transport import with_query
from crosswire.addon.upstream.interface import Endpoint
from crosswire.protocol import Header, Json, jsonio
from crosswire.translation.losses import Losses
from crosswire.translation.wire import Action


class Request(NamedTuple):
    endpoint: Endpoint
    headers: list[Header]
    body: bytes


def fit(request: Request, destination: Destination, losses: Losses, *, action: Action, stream: bool) -> Request:
    preset = destination.provider.preset
    if preset is None or not preset.cloud:
        return request
    rules = preset.cloud.get("requests", {}).get(destination.provider.protocol)
    if rules is None:
        return request

    headers = _fit_headers(request.headers, rules, destination.profile.headers, losses)
    body = jsonio.loads(request.body)  # Our own copy, to change in place.
    for path in rules.get("drop", ()):
        if _drop(body, path.split(".")):
            losses.add(path, "the provider does not take this field")
    for name, field in rules.get("body_headers", {}).items():
        value = headers.pop(name.encode()).decode("latin-1")
        body.setdefault(field, rules["renamed"].get(value, value))

    endpoint = request.endpoint
    if "paths" in rules:
        template = rules["paths"][action]
        if action == "generate" and stream:
            template = rules["paths"]["stream"]
        if "{model}" in template:
            body.pop("model", None)
        url = urlsplit(destination.provider.base_url)
        path = url.path.rstrip("/") + template.format(model=quote(destination.model, safe="@"))
        endpoint = endpoint._replace(path=with_query(path, url.query))
    return Request(endpoint, list(headers.items()), jsonio.dumps(body))


def _fit_headers(
    headers: list[Header], rules: Json, configured: Mapping[str, str], losses: Losses
) -> dict[bytes, bytes]:
    """A word that the user put in the routes file is always sent."""
    fitted = dict(headers)
    for name, known in rules.get("header_words", {}).items():
        sent = _words(fitted.pop(name.encode(), b"").decode("latin-1"))
        own = _words(configured.get(name, ""))
        kept = list(own)
        left_out = []
        for word in sent:
            spelling = rules.get("renamed", {}).get(word, word)
            if spelling in known:
                kept.append(spelling)
            elif word not in own:
                left_out.append(word)
        if kept:
            fitted[name.encode()] = ",".join(dict.fromkeys(kept)).encode()
        if left_out:
            losses.add(name, f"the provider does not take {', '.join(left_out)}")
    return fitted


def _words(value: str) -> list[str]:
    return value.replace(",", " ").split()


def _drop(holder: object, path: list[str]) -> bool:
    """Return whether anything was there."""
    step = path[0]
    if step == "*" and isinstance(holder, list):
        dropped = [_drop(item, path[1:]) for item in holder]
        return any(dropped)
    if not isinstance(holder, dict) or step not in holder:
        return False
    if len(path) > 1:
        return _drop(holder[step], path[1:])
    del holder[step]
    return True
