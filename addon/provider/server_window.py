"""Keeps a local server from cutting a prompt in silence.

Ollama and LM Studio drop part of a prompt that exceeds the window they loaded the model with, and answer as if all were
well. They, and llama.cpp if told to, drop part of it too when the reply outgrows the window. The window may change
whenever the model is loaded again, so the server is asked at every request.
"""

import re
import secrets
from enum import Enum, auto
from urllib.parse import quote, urlsplit

from crosswire.addon.provider import local_servers, ollama_dry_run, transport
from crosswire.addon.provider.bounded import forget_oldest
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.local_servers import LocalServer
from crosswire.addon.upstream.fetch import FetchError, fetch
from crosswire.addon.upstream.interface import Endpoint, Sender
from crosswire.protocol import Header, Json, WireError, jsonio
from crosswire.translation import Failure, new_context
from crosswire.translation.conversation import Conversation, Result, Text, Turn
from crosswire.translation.events import Reply, Usage
from crosswire.translation.exchange import read_conversation
from crosswire.translation.failure import OVERFLOW

_MAX_MODELS = 256
_MAX_ANSWER_BYTES = 64 << 20
_SMALLEST_DEFAULT_WINDOW = 2048
# Ollama passes these on to its hosted service, which bills a dry run and rejects a long prompt by itself.
_HOSTED_SUFFIXES = (":cloud", "-cloud")
# At least one token: a word between spaces or punctuation, or four characters of Chinese, Japanese or Korean.
# Kept as text, since it is slow to compile and seldom needed.
_WORD = r"[\u3040-\u9fff\uac00-\ud7af]{1,4}|[^\s!-&(-/:-@\[-`{-~\u3040-\u9fff\uac00-\ud7af]+"


class Fit(Enum):
    FITS = auto()
    TOO_LONG = auto()
    UNKNOWN = auto()


class ServerWindows:
    """The windows that local servers last reported."""

    def __init__(self, send: Sender) -> None:
        self.send = send
        self._windows: dict[tuple[str, str], int] = {}

    def check(self, destination: Destination, headers: list[Header], body: bytes) -> "WindowCheck | None":
        """Return the check for one request, or None if it does not go to a local server."""
        preset = destination.provider.preset
        if not preset or preset.name not in local_servers.BY_PRESET or destination.model.endswith(_HOSTED_SUFFIXES):
            return None
        return WindowCheck(self, local_servers.BY_PRESET[preset.name], destination, headers, body)

    def known(self, destination: Destination) -> int | None:
        return self._windows.get((destination.provider.base_url, destination.model))

    def remember(self, destination: Destination, window: int) -> None:
        self._windows[destination.provider.base_url, destination.model] = window
        forget_oldest(self._windows, keep=_MAX_MODELS)


class WindowCheck:
    """Looks at one request before it is sent, and at its usage before the client sees the reply's end."""

    def __init__(
        self, windows: ServerWindows, server: LocalServer, destination: Destination, headers: list[Header], body: bytes
    ) -> None:
        self._windows = windows
        self._server = server
        self._destination = destination
        self._headers = headers
        self._body = body
        self._window: int | None = None
        self._fewest_tokens = 0  # Of the prompt. Counted only if the server cannot say whether it fits.
        self._reply: Reply

    async def before(self, reply: Reply) -> Failure | None:
        """Return the overflow, if the prompt is sure not to fit. Tells `reply` of the limits that may truncate it."""
        self._reply = reply
        reply.sent = jsonio.loads(self._body)
        has_native_api = await self._ask_window()
        fit = Fit.UNKNOWN
        conversation = self._read_conversation(reply.sent)
        if conversation and has_native_api and self._server.dry_run_path:
            fit = await self._dry_run(self._server.dry_run_path, conversation)
            await self._ask_window()  # The dry run loaded the model, with the window that the request will get.
        reply.window = self._window
        if conversation and fit is Fit.UNKNOWN and self._could_overflow():
            self._fewest_tokens = fewest_tokens(conversation)
            if self._window and self._fewest_tokens > self._window:
                fit = Fit.TOO_LONG
        if fit is Fit.TOO_LONG:
            return self._overflow("The prompt exceeds", "which would cut it")
        return None

    async def after(self, usage: Usage) -> Failure | None:
        """Return the overflow, if the counts show that the model did not see the whole prompt throughout."""
        if self._reply.usage_is_estimate or not (usage.input and usage.output):
            return None
        if self._window is None:
            await self._ask_window()  # The request may have loaded the model.
        if usage.input < self._fewest_tokens and self._could_overflow():
            return self._overflow("The prompt exceeds", f"which read only {usage.input} tokens of it")
        if self._window is None:
            return None
        if usage.input == self._window:
            return self._overflow("The prompt exceeds", "which cut it")
        if usage.input + usage.output > self._window + 1:  # The reply's last token needs no place in the window.
            return self._overflow("The prompt with its reply exceeds", "which dropped part of the prompt to go on")
        return None

    def _could_overflow(self) -> bool:
        """No token is shorter than a byte."""
        return len(self._body) > (self._window or _SMALLEST_DEFAULT_WINDOW)

    def _read_conversation(self, sent: Json) -> Conversation | None:
        if not self._server.cuts_prompts:
            return None
        destination = self._destination
        try:
            return read_conversation(destination.provider.protocol, sent, new_context(destination.profile.target))
        except (Failure, WireError):
            return None  # It is passed through, and the server may well know what to make of it.

    async def _ask_window(self) -> bool:
        """Return whether the server answered. A gateway in front of it may not offer the path."""
        model = self._destination.model
        path = self._server.window_path.format(model=quote(model, safe=""))
        answer = await self._ask("GET", path, b"", seconds=self._destination.provider.timeouts.connect)
        try:
            window = self._server.read_window(answer, model)
        except (LookupError, TypeError, AttributeError):
            window = None
        self._window = None
        if type(window) is int and window > 0:
            self._window = window
            self._windows.remember(self._destination, window)
        return answer is not None

    async def _dry_run(self, path: str, conversation: Conversation) -> Fit:
        fit = await self._render(path, conversation)
        if fit is not Fit.TOO_LONG:
            return fit
        # A template that shows the model only the last message loses the marker, however short the prompt is.
        shortest = Conversation(turns=[Turn("user", [Text(".")])])
        if await self._render(path, shortest) is Fit.TOO_LONG:
            return Fit.UNKNOWN
        return Fit.TOO_LONG

    async def _render(self, path: str, conversation: Conversation) -> Fit:
        marker = secrets.token_hex(5)
        request = ollama_dry_run.write_request(self._destination.model, conversation, marker)
        answer = await self._ask("POST", path, request, seconds=self._destination.provider.timeouts.first_byte)
        prompt = ollama_dry_run.read_prompt(answer or {})
        if prompt is None:
            return Fit.UNKNOWN
        if marker in prompt:
            return Fit.FITS
        return Fit.TOO_LONG

    async def _ask(self, method: str, path: str, body: bytes, *, seconds: float) -> Json | None:
        """Return None for any fault: the request itself will meet it too, and report it in full."""
        endpoint = _native_endpoint(self._destination.provider.base_url, method, path)
        try:
            answer = await fetch(
                self._windows.send, endpoint, self._headers, body, seconds=seconds, max_bytes=_MAX_ANSWER_BYTES
            )
            content = jsonio.loads(answer.body)
        except (FetchError, WireError):
            return None
        if answer.status == 200 and isinstance(content, dict):
            return content
        return None

    def _overflow(self, subject: str, outcome: str) -> Failure:
        server = self._server
        window = "the context window"
        if self._window:
            window += f" of {self._window} tokens"
        message = (
            f"{subject} {window} that `{self._destination.model}` has in {server.name}, {outcome}. "
            f"Shorten the prompt, or raise the window: {server.advice}."
        )
        return Failure(400, message, code=OVERFLOW)


def fewest_tokens(conversation: Conversation) -> int:
    """Return a count that no tokeniser goes below. The usual estimate will not do: it can be three times too high.

    Tools, reasoning and media are left out, as a chat template may leave them out.
    """
    texts = [part.text for part in conversation.system]
    for turn in conversation.turns:
        for part in turn.parts:
            if isinstance(part, Result):
                texts += [each.text for each in part.content if isinstance(each, Text)]
            elif isinstance(part, Text):
                texts.append(part.text)
    words = sum(1 for text in texts for _ in re.finditer(_WORD, text))
    return words * 9 // 10  # A few tokens do span two words.


def _native_endpoint(base_url: str, method: str, path: str) -> Endpoint:
    """A server's own API lies beside its /v1, under any prefix that a reverse proxy gives both."""
    url = urlsplit(base_url)
    prefix = url.path.rstrip("/").removesuffix("/v1")
    return transport.endpoint_at(url, prefix + path, method)
