"""One request for a model's reply: try the candidates in turn, store the reply, and give the client its end."""

from dataclasses import replace

from crosswire.addon.gateway.attempt import Attempt
from crosswire.addon.gateway.client import Client
from crosswire.addon.gateway.downstream import Downstream, StreamState
from crosswire.addon.gateway.faults import error_answer, record_failure
from crosswire.addon.gateway.pipeline import Outgoing, Pipeline
from crosswire.addon.ingress.request import Answer
from crosswire.addon.provider.auth import Login
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.lessons import Trial
from crosswire.addon.routing import failover
from crosswire.addon.routing.causes import Cause, cause_of
from crosswire.addon.routing.failover import Candidate, CandidateQueue
from crosswire.addon.routing.routes import missing_key
from crosswire.addon.telemetry import redaction
from crosswire.protocol import Header, jsonio
from crosswire.translation import Failure
from crosswire.translation.replies import Framing, ReplyTranslator


class Generation:
    def __init__(self, pipeline: Pipeline, client: Client, framing: Framing | None) -> None:
        self._pipeline = pipeline
        self._services = pipeline.services
        self._transcript = pipeline.transcript
        self._client = client
        self._framing = framing
        wants_stream = pipeline.action == "generate" and pipeline.payload.get("stream") is True
        self._downstream = Downstream(client, wants_stream=wants_stream)
        self._reply: ReplyTranslator | None = None  # The latest attempt's.
        self._headers: list[Header] = []  # The provider's, as far as the client may see them.
        self._id_is_inherited = False  # The client's stream got its id from an earlier attempt.

    async def run(self) -> None:
        try:
            last_bytes = await self._generate()
        except Exception as error:
            await self._fail(error)
        else:
            await self._deliver(last_bytes)

    async def _deliver(self, last_bytes: bytes) -> None:
        if self._downstream.wants_stream:
            await self._downstream.send(last_bytes, self._headers)
            await self._client.end(self._transcript)
        else:
            await self._client.answer(Answer(200, last_bytes, self._headers), self._transcript)

    async def _fail(self, error: Exception) -> None:
        config = self._pipeline.config
        failure = record_failure(error, self._transcript)
        if self._reply and self._downstream.state is not StreamState.NOT_OPENED:
            last_bytes = self._reply.fail(failure)
            if self._pipeline.wire.stored_history:
                last_bytes = self._reply.as_not_stored(last_bytes)
            await self._deliver(redaction.scrub_error(last_bytes, config.secrets))
        else:
            self._transcript.status = failure.status
            answer = error_answer(self._transcript.protocol, failure, config, self._headers)
            await self._client.answer(answer, self._transcript)

    async def _generate(self) -> bytes:
        """Returns the reply's last bytes, or all of it for a client that does not stream."""
        pipeline = self._pipeline
        await pipeline.recall_reasoning()
        candidates = self._services.balancer.candidates(pipeline.plan, pipeline.wire, pipeline.payload)
        failures: list[tuple[str, Failure]] = []
        for candidate in candidates:
            name = candidate.destination.provider.name
            try:
                attempt = await self._attempt_with_retries(candidate)
            except Failure as obstacle:
                failures.append((name, self._pass_over(candidate, obstacle, candidates)))
                continue
            self._headers = attempt.headers
            if not attempt.failure:
                candidates.succeeded(candidate, self._response_id(attempt.reply, candidates))
                return await self._conclude(attempt, candidate.destination)
            candidates.failed(candidate, attempt.failure)
            if attempt.reply.has_content:  # No fallback can carry on another model's sentence.
                if attempt.unsent:
                    await self._downstream.send(attempt.unsent, self._headers)
                raise attempt.failure
            failures.append((name, attempt.failure))
        if len(failures) > 1:
            self._headers = []  # They would be the last provider's, whichever error is given.
        raise failover.most_useful(failures, pipeline.config.secrets)

    def _pass_over(self, candidate: Candidate, obstacle: Failure, candidates: CandidateQueue) -> Failure:
        """For a candidate to which the request cannot be sent at all. Returns the failure to list for it."""
        if candidates.is_first_choice(candidate):
            raise obstacle
        candidates.pass_over(candidate)
        # The client did not choose the fallback, so it must not be told that its request is at fault.
        return replace(obstacle, status=502, code=None)

    async def _attempt_with_retries(self, candidate: Candidate) -> Attempt:
        """Tries one candidate, and again after each failure that a retry may mend. Returns the last attempt."""
        destination = candidate.destination
        if destination.provider.missing_variable:
            raise missing_key(destination)
        trial = self._services.lessons.trial(destination)
        login = self._pipeline.login(candidate)
        login_was_refreshed = False
        bad_call_was_retried = False
        while True:
            outgoing, reply = await self._prepare(destination, trial, login)
            attempt = await self._attempt(outgoing, reply)
            if not attempt.failure:
                trial.succeeded()
                return attempt
            if reply.has_content or attempt.overflowed_window:
                return attempt
            if cause_of(attempt.failure) is Cause.BAD_TOOL_CALL:
                if bad_call_was_retried:
                    return attempt
                bad_call_was_retried = True  # The model samples anew, and usually gets it right.
            elif attempt.failure.status == 401 and not login_was_refreshed and await login.refresh():
                login_was_refreshed = True
            elif not trial.learn(attempt.failure, outgoing.body):
                return attempt

    async def _prepare(self, destination: Destination, trial: Trial, login: Login) -> tuple[Outgoing, ReplyTranslator]:
        translated = await self._pipeline.translate(destination, trial.profile)
        outgoing = await self._pipeline.prepare(translated, login)
        for reason in trial.reasons:
            translated.exchange.losses.add("request", reason)
        downstream = self._downstream
        reply = translated.exchange.reply(
            stream=downstream.wants_stream, progress=downstream.progress, framing=self._framing
        )
        reply.reply.request = self._pipeline.payload  # A reply repeats the request as it was sent, not as expanded.
        return outgoing, reply

    async def _attempt(self, outgoing: Outgoing, reply: ReplyTranslator) -> Attempt:
        self._reply = reply
        self._id_is_inherited = bool(self._downstream.progress.id)
        attempt = Attempt(outgoing, reply, self._downstream, self._pipeline.config.secrets)
        try:
            await attempt.run(self._services.windows.check(outgoing.destination, outgoing.headers, outgoing.body))
        finally:
            self._transcript.usage = reply.reply.usage
        return attempt

    def _response_id(self, reply: ReplyTranslator, candidates: CandidateQueue) -> str | None:
        """The id by which a later turn may name this reply, if it matters where that turn goes."""
        shapes = self._pipeline.wire.stored_history
        if shapes is None or not candidates.has_choice:
            return None
        return shapes.response_id(reply.response())

    async def _conclude(self, attempt: Attempt, destination: Destination) -> bytes:
        """State is stored before the client sees the reply's end, since its next request may need it at once."""
        pipeline = self._pipeline
        reply = attempt.reply
        if pipeline.action == "compact":
            if reply.is_relayed:
                return attempt.unsent
            return jsonio.dumps(pipeline.wire.compaction_reply(reply.response(), pipeline.payload))
        if await pipeline.store(reply, destination, id_is_inherited=self._id_is_inherited):
            return attempt.unsent
        return reply.as_not_stored(attempt.unsent)  # It has been paid for, so it is delivered all the same.
