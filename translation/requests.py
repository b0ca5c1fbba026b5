"""A request's way to the provider: translated, lowered or relayed."""

from typing import Any, Required, TypedDict

from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, WireError
from crosswire.protocol.validation import validate, validate_request
from crosswire.translation.codec import Codec, Pair
from crosswire.translation.job import Job
from crosswire.translation.rules import caching, compaction, history, ids, media, tools

_NOT_CARRIED = "this field is not carried"
# Hints that coding agents send on every turn, and that only the protocol's own vendor knows.
VENDOR_ONLY = {
    ANTHROPIC: ("context_management", "diagnostics", "safeguards"),
    RESPONSES: ("client_metadata", "context_management"),
    CHAT: (),
}


class _Outline(TypedDict, total=False):
    """As much of a request as must be right even when it is only relayed."""

    model: Required[str]
    messages: list[Json]
    input: str | list[Json] | None
    tools: list[Json] | None
    stream: bool | None


def check_outline(job: Job) -> None:
    if job.client != RESPONSES and "messages" not in job.payload:
        raise WireError("Field required", "messages")
    validate(_Outline, job.payload, strict=True)


def translate(pair: Pair, job: Job) -> Json:
    request, body = _rewrite(job.payload, pair.client, pair.provider, job)
    body = {"model": request.pop("model")} | body
    if request.pop("stream", None):
        body["stream"] = True
    pair.map_controls(request, body, job)
    for name, value in request.items():
        if value is not None and name not in pair.client.conversation_fields:
            job.losses.add(name, _NOT_CARRIED)
    return body


def lower(codec: Codec, job: Job) -> Json:
    """For a third party's server of the client's protocol: the content is rewritten, and the controls stay."""
    # History that the server holds cannot be rewritten, and the reader refuses it.
    names = codec.conversation_fields | ({"previous_response_id", "conversation"} if job.client == RESPONSES else set())
    content = {name: value for name, value in job.payload.items() if name in names}
    request, rewritten = _rewrite(content | {"model": job.payload["model"]}, codec, codec, job)
    body = {name: value for name, value in job.payload.items() if name not in content}
    for name in () if job.target.full_dialect else VENDOR_ONLY[job.client]:
        if body.pop(name, None):
            job.losses.add(name, "only the protocol's own vendor takes it")
    if job.client == CHAT and caching.has_markers(content):
        job.losses.add("cache_control", "cache markers are not kept when the messages are rewritten")
    for name in request.keys() - content.keys() - {"model"}:  # Controls that the history changed on its way.
        body[name] = (body[name] if isinstance(body.get(name), dict) else {}) | request[name]
    return body | rewritten


def _rewrite(payload: Json, client: Codec, provider: Codec, job: Job) -> tuple[Json, Json]:
    request: Any
    request, unknown = validate_request(client.request_model, payload)
    for path in unknown:
        job.losses.add(path, _NOT_CARRIED)
    conversation = client.read_request(request, job)
    if job.compact:
        compaction.ask_for_summary(conversation)
    history.repair(conversation, job)
    media.fit_to_provider(conversation.turns, job)
    tools.offer(conversation, job)
    ids.fit_to_provider(conversation.turns, job)
    return request, provider.write_request(conversation, job)
