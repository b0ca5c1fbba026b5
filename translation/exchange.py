"""One request and its reply, between any two of the protocols."""

from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, Protocol, WireError
from crosswire.translation import requests
from crosswire.translation.codec import Codec, Pair
from crosswire.translation.codecs import anthropic_messages, openai_chat_completions, openai_responses
from crosswire.translation.context import Context
from crosswire.translation.events import Progress
from crosswire.translation.failure import Failure
from crosswire.translation.job import Job
from crosswire.translation.pairs import (
    anthropic_messages_to_openai_chat_completions,
    anthropic_messages_to_openai_responses,
    openai_chat_completions_to_anthropic_messages,
    openai_chat_completions_to_openai_responses,
    openai_responses_to_anthropic_messages,
    openai_responses_to_openai_chat_completions,
)
from crosswire.translation.replies import ReplyTranslator
from crosswire.translation.rules import media

CODECS: dict[Protocol, Codec] = {
    ANTHROPIC: anthropic_messages.CODEC,
    CHAT: openai_chat_completions.CODEC,
    RESPONSES: openai_responses.CODEC,
}
PAIRS: dict[tuple[Protocol, Protocol], Pair] = {
    (ANTHROPIC, CHAT): anthropic_messages_to_openai_chat_completions.PAIR,
    (ANTHROPIC, RESPONSES): anthropic_messages_to_openai_responses.PAIR,
    (CHAT, ANTHROPIC): openai_chat_completions_to_anthropic_messages.PAIR,
    (CHAT, RESPONSES): openai_chat_completions_to_openai_responses.PAIR,
    (RESPONSES, ANTHROPIC): openai_responses_to_anthropic_messages.PAIR,
    (RESPONSES, CHAT): openai_responses_to_openai_chat_completions.PAIR,
}


class Exchange:
    """Translates the request at once, or raises `Failure`. The payload is never changed.

    With no payload there is no request, and a reply is translated for a client that declared nothing.
    """

    def __init__(
        self, request_protocol: Protocol, provider_protocol: Protocol, payload: Json | None, context: Context
    ) -> None:
        for protocol in (request_protocol, provider_protocol):
            if protocol not in CODECS:
                raise ValueError(f"unknown protocol {protocol!r}; the protocols are {', '.join(CODECS)}")
        stand_in = {"stream_options": {"include_usage": True}}
        self._job = Job(request_protocol, provider_protocol, stand_in if payload is None else payload, context)
        self._relays_reply = request_protocol == provider_protocol
        try:
            self.request = {} if payload is None else self._translate()
        except WireError as error:
            raise Failure(400, str(error), param=error.path) from None
        self.losses = self._job.losses

    def reply(self, *, stream: bool, progress: Progress | None = None) -> ReplyTranslator:
        """`stream` is what the client wants. `progress` carries on a stream that an earlier attempt opened."""
        job = self._job
        codecs = CODECS[job.client], CODECS[job.provider]
        return ReplyTranslator(job, *codecs, progress or Progress(), stream=stream, relay=self._relays_reply)

    def _translate(self) -> Json:
        job = self._job
        if not isinstance(job.payload, dict):
            raise WireError("the request must be a JSON object")
        if job.client != job.provider:
            return requests.translate(PAIRS[job.client, job.provider], job)
        requests.check_outline(job)
        codec = CODECS[job.client]
        unreadable = media.holds_unreadable(job.payload.get("messages") or job.payload.get("input"), job)
        beyond_blocks = _beyond_blocks(job.payload) if job.client == CHAT else []
        rewrites_reply = job.target.rewrite_replies and not beyond_blocks
        if not (unreadable or rewrites_reply or codec.needs_lowering(job.payload, job)):
            return codec.prepare_relay(job.payload, job)
        try:
            body = requests.lower(codec, job)
        except Failure:
            if unreadable or job.client != CHAT:
                raise
            # It holds what a conversation cannot, such as audio, and the provider may well take that.
            self._job = job = Job(job.client, job.provider, job.payload, job.context)
            return codec.prepare_relay(job.payload, job)
        unchanged = all(name == tool.name and tool.kind == "function" for name, tool in job.tools.items())
        self._relays_reply = job.client == CHAT and unchanged and not rewrites_reply
        for name in () if self._relays_reply else beyond_blocks:
            job.losses.add(name, "the reply is rebuilt for the sake of its tools, and has no place for this")
        return body


def _beyond_blocks(payload: Json) -> list[str]:
    """The fields that ask for more of a Chat reply than blocks can hold."""
    asked = [name for name in ("logprobs", "audio", "functions") if payload.get(name)]
    return asked if payload.get("n") in (None, 1) else [*asked, "n"]


def error_body(protocol: Protocol, failure: Failure) -> Json:
    return CODECS[protocol].write_error(failure)
