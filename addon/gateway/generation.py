"""One request for a model's reply: route, translate, send, mend or fail over, store, answer."""

import asyncio
from dataclasses import replace
from functools import partial

from crosswire.addon.gateway.attempt import Attempt, Downstream
from crosswire.addon.gateway.client import Client
from crosswire.addon.gateway.faults import as_failure
from crosswire.addon.gateway.services import Services, error_answer
from crosswire.addon.ingress import access, endpoints
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.provider import demo, transport
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.prepare import prepare
from crosswire.addon.routing import failover, routes
from crosswire.addon.routing.failover import Candidate
from crosswire.addon.telemetry import redaction
from crosswire.addon.telemetry.transcript import ProviderCall, Transcript
from crosswire.protocol import CHAT, RESPONSES, Header, Json, Protocol, jsonio
from crosswire.translation import Exchange, Failure, Target, new_context
from crosswire.translation.replies import ReplyTranslator
from crosswire.translation.rules import compaction, saved_reasoning
from crosswire.translation.rules.ids import MARK

_MOST_MENDS = 4  # Each is for a different cause, and providers name one at a time.


class Generation:
    def __init__(self, services: Services, request: Incoming, call: endpoints.Call, transcript: Transcript) -> None:
        self._services, self._config, self._request, self._call = services, services.config, request, call
        self._protocol: Protocol = transcript.protocol
        self._transcript = transcript
        self._context = new_context()  # One seed for all attempts, so that the reply keeps its id.
        self._payload: Json = {}
        self._reply: ReplyTranslator | None = None
        self._headers: list[Header] = []
        self._was_opened_earlier = False  # The client's stream has its id from an attempt before this one.

    async def run(self, client: Client) -> None:
        transcript = self._transcript
        downstream = Downstream(client, False, asyncio.get_running_loop().time())
        try:
            last = await self._generate(downstream)
        except Exception as error:
            failure = transcript.failure = as_failure(error)
            failure.__traceback__ = failure.__context__ = None  # Their frames hold the bodies, in a cycle.
            if not (downstream.begun and self._reply):
                transcript.status = failure.status
                return await client.answer(
                    error_answer(self._protocol, failure, self._config, self._headers), transcript
                )
            last = redaction.scrub_error(self._reply.fail(failure), self._config.secrets)
        if not downstream.wants_stream:
            return await client.answer(Answer(200, last, self._headers), transcript)
        await downstream.send(last, self._headers)
        return await client.end(transcript)

    async def _generate(self, downstream: Downstream) -> bytes:
        """Gives the reply's last bytes, or all of it for a client that does not stream."""
        payload = self._payload = endpoints.read_payload(self._request)
        self._transcript.model = payload["model"][: routes.MAX_MODEL_LENGTH]
        downstream.wants_stream = payload.get("stream") is True and self._call.action == "generate"
        plan = routes.plan(
            self._config, payload["model"], self._protocol, endpoints.addressed_base(self._request, self._call)
        )
        self._transcript.route = plan.route
        if self._protocol == CHAT and (call_ids := saved_reasoning.call_ids_in(payload)):
            self._context = replace(self._context, recalled=await self._services.recall(self._scope(), call_ids))
        itinerary = self._services.balancer.candidates(plan, payload)
        failures: list[tuple[str, Failure]] = []
        for candidate in itinerary:
            destination = candidate.destination
            try:
                attempt, failure = await self._try(candidate, downstream)
            except Failure as refusal:
                if destination is plan.destinations[0]:
                    raise
                failures.append((destination.provider.name, replace(refusal, status=502, code=None)))
                itinerary.skip(candidate)
                continue
            assert self._reply
            self._headers = attempt.headers
            if not failure:
                named = self._protocol == RESPONSES and itinerary.has_choice and self._reply.response().get("id")
                itinerary.succeeded(candidate, named if isinstance(named, str) else None)
                return await self._finish(self._reply, destination, attempt.unsent)
            itinerary.failed(candidate, failure)
            if self._reply.has_content:
                await downstream.send(attempt.unsent, self._headers)
                raise failure
            failures.append((destination.provider.name, failure))
        if len(failures) > 1:
            self._headers = []  # They would be the last provider's, whichever error is given.
        raise failover.most_useful(failures)

    async def _try(self, candidate: Candidate, downstream: Downstream) -> tuple[Attempt, Failure | None]:
        """Raises `Failure` if the request cannot be sent there at all."""
        destination, services, transcript = candidate.destination, self._services, self._transcript
        provider = destination.provider
        if provider.missing_variable:
            raise missing_key(destination)
        compacts_itself = self._call.action == "compact" and destination.state_holder is not None
        mended: list[str] = []
        while True:
            profile = services.mends.profile(destination)
            exchange = await self._translate(destination, profile.target, compacts_itself)
            body = prepare(exchange.request, destination, profile, exchange.losses)
            if compacts_itself:
                body = without_controls(body, self._payload)
            for reason in mended:
                exchange.losses.add("request", reason)
            transcript.losses = exchange.losses
            leg = ProviderCall(provider.name, provider.base_url, provider.protocol, destination.model, body)
            leg.reply = [] if services.keeps_flows() else None
            transcript.calls.append(leg)
            reply = self._reply = exchange.reply(stream=downstream.wants_stream, progress=downstream.progress)
            reply.reply.request, self._was_opened_earlier = self._payload, bool(downstream.progress.id)
            endpoint = transport.endpoint(provider, "compact" if compacts_itself else "generate")
            if destination.kind == "original" and self._request.query:
                endpoint = endpoint._replace(path=f"{endpoint.path}?{self._request.query}")
            headers = transport.request_headers(destination, candidate.key, self._protocol, self._request.headers)
            allowed = partial(
                transport.reply_headers,
                same_protocol=not destination.translated,
                original=destination.kind == "original",
            )
            attempt = Attempt(leg, reply, downstream, provider.timeouts, allowed)
            send = demo.send if destination.kind == "demo" else services.send
            try:
                failure = await attempt.run(partial(send, endpoint, headers, body))
            finally:
                transcript.usage = reply.reply.usage
            if not failure or reply.has_content or len(mended) == _MOST_MENDS:
                return attempt, failure
            if not (cause := services.mends.learn(destination, failure, body)) or cause in mended:
                return attempt, failure
            mended.append(cause)

    async def _translate(self, destination: Destination, target: Target, compacts_itself: bool) -> Exchange:
        async def exchange(holder: str | None) -> Exchange:
            payload = self._payload
            if self._protocol == RESPONSES:
                payload = await self._services.state.expand(self._scope(), payload, holder)
            if self._call.action == "compact" and not compacts_itself:
                payload = compaction.with_trigger(payload)
            context = replace(self._context, target=target)
            return Exchange(self._protocol, destination.provider.protocol, payload, context)

        try:
            return await exchange(destination.state_holder)
        except Failure as refusal:
            if not destination.state_holder or refusal.param != "previous_response_id":
                raise
        return await exchange(None)  # The request must be rewritten for this model, and so must its history.

    async def _finish(self, reply: ReplyTranslator, destination: Destination, last: bytes) -> bytes:
        """State is stored before the client sees the end, since its next request may need it at once."""
        if self._call.action == "compact":
            return last if reply.is_relayed else jsonio.dumps(compaction.as_resource(reply.response(), self._payload))
        if self._protocol == CHAT and (signed := reply.kept()):
            await self._services.stored(self._services.state.keep(self._scope(), signed))
        elif self._protocol == RESPONSES and self._payload.get("store") is not False:
            response = reply.response()
            # A provider cannot look its response up by an id that came from a keep-alive or from another attempt.
            has_own_id = reply.is_relayed and not self._was_opened_earlier and f"_{MARK}" not in str(response.get("id"))
            holder = destination.state_holder if has_own_id else None
            await self._services.stored(self._services.state.remember(self._scope(), self._payload, response, holder))
        return last

    def _scope(self) -> str:
        return access.scope(self._request, self._config)


def missing_key(destination: Destination) -> Failure:
    """A 400, since clients retry a 401 or a 500 and then hide its message."""
    provider = destination.provider
    return Failure(
        400,
        f"The provider `{provider.name}` needs the environment variable {provider.missing_variable}: "
        "set it where Crosswire runs, and start Crosswire again.",
    )


def without_controls(body: bytes, original: Json) -> bytes:
    """A profile may add limits and other controls, which the side endpoints refuse."""
    return jsonio.dumps(
        {name: value for name, value in jsonio.loads(body).items() if name in original or name == "input"}
    )
