"""A scripted provider of all four protocols, told apart by the path."""

import base64
import hmac
import json
import re
import secrets
import traceback
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from tests.support import replies
from tests.support.protocols import GEMINI, MESSAGES, PATHS
from tests.support.replies import Answer
from tests.support.server import HttpRequest, Raw, Server
from tests.support.vendor_rules import broken_rules

_GEMINI_PATH = re.compile(r"/models/([^?]+):(generateContent|streamGenerateContent\?alt=sse)")


@dataclass(eq=False, kw_only=True)
class Request(HttpRequest):
    protocol: str | None  # None on any path but those that generate.
    body: dict | None = field(repr=False)

    @property
    def model(self):
        if self.protocol == GEMINI:
            return unquote(_GEMINI_PATH.search(self.path)[1])
        return self.body["model"]

    @property
    def wants_stream(self):
        if self.protocol == GEMINI:
            return ":streamGenerateContent" in self.path
        return bool(self.body.get("stream"))

    def frames(self, answer):
        """The stream that `answer` would be, to cut up for a `Raw`."""
        return replies.frames(self.protocol, answer, self.model)

    def error(self, status, message, *, kind="api_error", code=None, headers=()):
        return Raw.json(replies.error(self.protocol, message, kind, code, status), status, headers)


def greet(request):
    return Answer("Hello from the provider.") if request.protocol else request.error(404, "No such path.")


class Provider(Server):
    """Records each request, refuses it if the vendor would, and else answers `script(request)`.

    A script returns an `Answer`, which is streamed if the request says so, or a `Raw`. It must not block.
    `rules` is "third_party", "vendor" (which knows the whole dialect) or None. `refusals` lists the rules that were
    broken and the scripts' own exceptions. A long run sets `record` to False.
    """

    def __init__(self, script=greet, *, rules="third_party", record=True, tls=None, http2=False, port=0):
        self.rules = rules
        self.record = record
        self._secret = secrets.token_bytes()
        self._issued = {}
        self.reset(script)
        super().__init__(self._answer, tls=tls, http2=http2, port=port)

    def reset(self, script=greet):
        self.script = script
        self.requests = []
        self.refusals = []

    def sign(self, reasoning):
        """The one signature that this provider accepts for that text. Not URL-safe, like the real ones."""
        signature = "Ev+/" + base64.b64encode(hmac.digest(self._secret, reasoning.encode(), "sha512")).decode()
        self._issued[signature] = reasoning
        return signature

    def replayed(self, protocol, reasoning):
        """What `transcript.reasoning` finds once this reasoning has come back."""
        return (None if protocol == GEMINI else reasoning), self.sign(reasoning)

    def _answer(self, http):
        path = http.path.partition("?")[0]
        protocol = next((name for name, end in PATHS.items() if path.endswith(end.removeprefix("/v1"))), None)
        if _GEMINI_PATH.search(http.path):
            protocol = GEMINI
        request = Request(**vars(http), protocol=protocol, body=None)
        if self.record:
            self.requests.append(request)
        try:
            request.body = json.loads(http.content or "null")
            broken = self._broken_rules(request)
            if not broken:
                return self._render(request, self.script(request))
        except Exception:
            broken = [traceback.format_exc()]
        self.refusals += broken
        return request.error(400, "; ".join(broken), kind="invalid_request_error")

    def _broken_rules(self, request):
        if not (self.rules and request.protocol):
            return []
        if request.protocol == MESSAGES and "anthropic-version" not in request.headers:
            return ["anthropic-version: header is required"]
        return broken_rules(
            request.protocol, request.body, third_party=self.rules == "third_party", issued=self._issued
        )

    def _render(self, request, reply):
        if isinstance(reply, Raw):
            return reply
        is_signed = reply.reasoning or (reply.calls and request.protocol == GEMINI)  # Gemini 3 signs every step.
        if is_signed and not reply.signature:
            reply = replace(reply, signature=self.sign(reply.reasoning))
        if request.wants_stream:
            return Raw(request.frames(reply))
        return Raw.json(replies.whole(request.protocol, reply, request.model))
