"""One request for a model's reply: try the candidates in turn, store the reply, and give the client its end."""

import asyncio
from dataclasses import replace

from crosswire.addon.gateway.attempt import Attempt
from crosswire.addon.gateway.client import Client
from crosswire.addon.gateway.downstream import Downstream, StreamState
from crosswire.addon.gateway.faults import STOPPING, error_answer, record_failure
from crosswire.addon.gateway.pipeline import Outgoing, Pipeline, Translated
from crosswire.addon.ingress.request import Answer
from crosswire.addon.provider.auth import Login
from crosswire.addon.provider.auth.logins import LoginFailure
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.lessons import Trial
from crosswire.addon.routing import failover, fitness
from crosswire.addon.routing.causes import Cause, cause_of
from crosswire.addon.routing.failover import Candidate, CandidateQueue
from crosswire.addon.routing.fitness import Unfit
from crosswire.addon.routing.routes import missing_key
from crosswire.addon.telemetry import redaction
from crosswire.addon.telemetry.transcript import PassedOver
from crosswire.protocol import Header, jsonio
from crosswire.translation import Failure
from crosswire.translation.events import Usage
from crosswire.translation.failure import NO_CREDIT
from crosswire.translation.replies import ReplyTranslator


class Generation:
    def __init__(self, pipeline: Pipeline, client: Client) -> None:
        self._pipeline = pipeline
        self._services = pipeline.services
        self._transcript = pipeline.transcript
        self._client = client
        wants_stream = pipeline.action == "generate" and pipeline.payload.get("stream") is True
        content_type = pipeline.wire.stream_content_type(pipeline.payload)
        self._downstream = Downstream(client, wants_stream=wants_stream, content_type=content_type)
        self._reply: ReplyTranslator | None = None  # The latest attempt's.
        self._headers: list[Header] = []  # The provider's, as far as the client may see them.
        self._id_is_inherited = False  # The client's stream got its id from an earlier attempt.
        self._failures: list[tuple[str, Failure]] = []  # Each under its provider's name.
        self._spent_budgets: list[tuple[str, Failure]] = []

    async def run(self) -> None:
        try:
            last_bytes = await self._generate()
            await self._services.budgets.before_ending(self._transcript)
        except asyncio.CancelledError as cancelled:
            if cancelled.args != (STOPPING,):
                raise
            await self._fail(Failure(503, STOPPING, retry_after=1))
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
            if cause_of(failure) is Cause.NO_CREDIT:
                failure = replace(failure, code=NO_CREDIT)  # In a stream, only this code keeps Codex from retrying.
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
        for candidate in candidates:
            attempt = await self._try(candidate, candidates)
            if attempt is None:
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
            self._failures.append((candidate.destination.provider.name, attempt.failure))
        raise self._final_failure()

    async def _try(self, candidate: Candidate, candidates: CandidateQueue) -> Attempt | None:
        """Returns the candidate's last attempt, or None if it was passed over."""
        destination = candidate.destination
        name = destination.provider.name
        for postponed in candidates.overtaken_by(candidate):
            self._note_passed_over(postponed.destination, postponed.reason, postponed.key_number)
        spent = await self._services.budgets.obstacle(self._transcript.key, name)
        if spent:
            self._note_passed_over(destination, spent.message)
            candidates.pass_over(candidate)
            self._spent_budgets.append((name, spent))
            return None
        try:
            return await self._attempt_with_retries(candidate, must_be_fit=candidates.must_be_fit(candidate))
        except Unfit as unfit:
            self._note_passed_over(destination, str(unfit))
            candidates.keep_as_last_resort(candidate)
        except Failure as obstacle:
            listed = self._pass_over(candidate, obstacle, candidates)
            # Every candidate finds the same fault in a malformed request, and once is enough to say it.
            if all(listed.message != failure.message for _, failure in self._failures):
                self._failures.append((name, listed))
        return None

    def _final_failure(self) -> Failure:
        if not self._failures:
            return self._spent_budgets[0][1]
        # A provider with budget left has failed. Its error comes first, since a retry may help.
        spent = [(name, replace(failure, status=502, code=None)) for name, failure in self._spent_budgets]
        failures = self._failures + spent
        if len(failures) > 1:
            self._headers = []  # They would be the last provider's, whichever error is given.
        return failover.most_useful(failures, self._pipeline.config.secrets)

    def _pass_over(self, candidate: Candidate, obstacle: Failure, candidates: CandidateQueue) -> Failure:
        """For a candidate to which the request cannot be sent at all. Returns the failure to list for it."""
        obstacle.__traceback__ = None  # Its frames hold the bodies, in a cycle.
        is_first_choice = candidates.is_first_choice(candidate)
        has_no_key = bool(candidate.destination.provider.missing_variable)
        if is_first_choice and (has_no_key or not candidates.has_choice):
            raise obstacle  # If a fallback stood in for a key that was never set, the user would not find out.
        self._note_passed_over(candidate.destination, obstacle.message)
        if isinstance(obstacle, LoginFailure):  # Like an outage, it says nothing of the request or the route.
            candidates.pass_over(candidate)
            return obstacle
        if has_no_key:
            candidates.pass_over(candidate)
        else:
            candidates.cannot_take(candidate)
        if is_first_choice:
            return obstacle
        # The client did not choose the fallback, so it must not be told that its request is at fault.
        return replace(obstacle, status=502, code=None)

    def _note_passed_over(self, destination: Destination, reason: str, key_number: int | None = None) -> None:
        calls_before = len(self._transcript.calls)
        passed_over = PassedOver(destination.provider.name, destination.model, reason, calls_before, key_number)
        self._transcript.passed_over.append(passed_over)

    async def _attempt_with_retries(self, candidate: Candidate, *, must_be_fit: bool) -> Attempt:
        """Tries one candidate, and again after each failure that a retry may mend. Returns the last attempt."""
        destination = candidate.destination
        if destination.provider.missing_variable:
            raise missing_key(destination)
        trial = self._services.lessons.trial(destination)
        trial.profile = self._services.estimates.calibrated(destination, trial.profile)
        login = self._pipeline.login(candidate)
        login_was_refreshed = False
        bad_call_was_retried = False
        while True:
            translated = await self._pipeline.translate(destination, trial.profile)
            if must_be_fit:
                self._check_fitness(translated)
            outgoing, reply = await self._prepare(translated, trial, login)
            outgoing.record.key_number = candidate.key_number
            attempt = await self._attempt(outgoing, reply)
            if not attempt.failure:
                trial.succeeded()
                self._learn_from_usage(translated, outgoing, reply)
                return attempt
            if reply.has_content or attempt.overflowed_window:
                return attempt
            if cause_of(attempt.failure) is Cause.BAD_TOOL_CALL:
                if bad_call_was_retried:
                    return attempt
                bad_call_was_retried = True  # The model samples anew, and usually gets it right.
            elif attempt.failure.status in login.expiry_statuses and not login_was_refreshed and await login.refresh():
                login_was_refreshed = True
            elif not trial.learn(attempt.failure, outgoing.body):
                return attempt

    def _check_fitness(self, translated: Translated) -> None:
        """Raises `Unfit`."""
        fitness.check_content(translated.exchange)
        profile = translated.profile
        input_limit = profile.input_limit(profile.context_window)
        if input_limit and self._pipeline.may_have_tokens(input_limit):
            tokens = self._services.estimates.fewest_tokens(translated.destination, translated.exchange.request)
            fitness.check_size(tokens, input_limit)

    def _learn_from_usage(self, translated: Translated, outgoing: Outgoing, reply: ReplyTranslator) -> None:
        reported = reply.reply.usage.input
        if reported and not reply.reply.usage_is_estimate:
            request = translated.exchange.request
            self._services.estimates.learn(outgoing.destination, request, length=len(outgoing.body), reported=reported)

    async def _prepare(self, translated: Translated, trial: Trial, login: Login) -> tuple[Outgoing, ReplyTranslator]:
        outgoing = await self._pipeline.prepare(translated, login)
        for reason in trial.reasons:
            translated.exchange.losses.add("request", reason)
        downstream = self._downstream
        reply = translated.exchange.reply(stream=downstream.wants_stream, progress=downstream.progress)
        reply.reply.request = self._pipeline.payload  # A reply repeats the request as it was sent, not as expanded.
        return outgoing, reply

    async def _attempt(self, outgoing: Outgoing, reply: ReplyTranslator) -> Attempt:
        self._reply = reply
        self._id_is_inherited = bool(self._downstream.progress.id)
        attempt = Attempt(outgoing, reply, self._downstream, self._pipeline.config.secrets)
        try:
            await attempt.run(self._services.windows.check(outgoing.destination, outgoing.headers, outgoing.body))
        finally:
            self._transcript.usage = _billed_usage(attempt, outgoing)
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


def _billed_usage(attempt: Attempt, outgoing: Outgoing) -> Usage:
    """A provider charges for a reply that was cut or abandoned, though it never sends the counts."""
    reply = attempt.reply
    reported = reply.reply.usage
    was_answered = bool(reply.reply.ending or reply.content_pieces)
    was_abandoned = attempt.failure is None and outgoing.record.status < 300
    has_final_counts = bool(reply.reply.ending and (reported.input or reported.output))
    if has_final_counts or not (was_answered or was_abandoned):
        return reported
    return reply.estimated_usage()
