"""The gateway's front: every request is admitted here, and those that are served are sent to their handler."""

import asyncio
import logging
from collections.abc import Callable
from urllib.parse import parse_qsl, unquote

from crosswire.addon.gateway import catalogue, counting
from crosswire.addon.gateway.client import Client
from crosswire.addon.gateway.faults import as_failure, error_answer, record_failure
from crosswire.addon.gateway.generation import Generation
from crosswire.addon.gateway.pipeline import Pipeline
from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress import access, admission, body, endpoints
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.telemetry import metrics
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import ANTHROPIC, Json
from crosswire.translation.codecs.openai_responses.stored import STORED_HISTORY
from crosswire.translation.failure import Failure, shorten
from crosswire.translation.rules import ids

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(self, services: Services, refresh_config: Callable[[], None]) -> None:
        self.services = services
        self._refresh_config = refresh_config
        self._tasks: dict[str, set[asyncio.Task[None]]] = {}

    def track(self, client_id: str, task: asyncio.Task[None]) -> None:
        tasks = self._tasks.setdefault(client_id, set())
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    def forget(self, client_id: str) -> None:
        """The client's connection is gone, so its requests to providers are cancelled."""
        for task in self._tasks.pop(client_id, ()):
            if not task.cancelling():
                task.cancel()

    def admit(self, request: Incoming) -> admission.Verdict:
        try:
            self._refresh_config()
            return admission.admit(request, self.services.config)
        except Exception as error:
            return self.refuse(request, error)

    def refuse(self, request: Incoming, error: Exception) -> Answer:
        failure = as_failure(error)
        if failure.status in (401, 403, 407, 413):
            logger.info("Refused with %d: %r", failure.status, failure.message)
        return error_answer(endpoints.protocol_of(request), failure, self.services.config)

    async def serve(self, request: Incoming, client: Client) -> bool:
        """False if the request turns out to be the vendor's to answer."""
        call = endpoints.recognise(request.method, request.path)
        if call and call.protocol and call.action in ("generate", "compact", "count"):
            transcript = Transcript(call.protocol, call.action)
            await self.use_model(request, call, transcript, client, read_payload=body.read_payload)
            return True
        try:
            answer = await self._look_up(request, call)
        except Exception as error:
            answer = self.refuse(request, error)
        if answer is None:
            return False
        await client.answer(answer)
        return True

    async def use_model(
        self,
        request: Incoming,
        call: endpoints.Call,
        transcript: Transcript,
        client: Client,
        *,
        read_payload: Callable[[Incoming], Json],
    ) -> None:
        """Answers and accounts for one generation or token count, wherever its payload comes from."""
        self.services.metrics.in_flight += 1
        try:
            try:
                pipeline = Pipeline(self.services, request, call, read_payload(request), transcript)
            except Exception as error:
                await client.answer(self._failed(error, transcript), transcript)
                return
            if call.action == "count":
                await client.answer(await self._count(pipeline), transcript)
            else:
                await Generation(pipeline, client).run()
        except asyncio.CancelledError:
            transcript.status = 499
            transcript.failure = Failure(499, "The client went away.", "client_left")
            await client.left(transcript)
            raise
        finally:
            self.services.metrics.in_flight -= 1
            self._account_for(transcript)

    async def _count(self, pipeline: Pipeline) -> Answer:
        try:
            return Answer.json(await counting.count(pipeline))
        except Exception as error:
            return self._failed(error, pipeline.transcript)

    def _failed(self, error: Exception, transcript: Transcript) -> Answer:
        failure = record_failure(error, transcript)
        transcript.status = failure.status
        return error_answer(transcript.protocol, failure, self.services.config)

    def _account_for(self, transcript: Transcript) -> None:
        if transcript.action != "count":
            outcome = transcript.outcome()
            self.services.metrics.observe(outcome)
            self.services.ledger.record(outcome)
        level = logging.INFO
        if transcript.failure:
            level = logging.WARNING
        if logger.isEnabledFor(level):
            logger.log(level, "%s", transcript.summary())

    async def _look_up(self, request: Incoming, call: endpoints.Call | None) -> Answer | None:
        """The answer to a request that uses no model, or None if it is the vendor's to answer."""
        if call is None:
            return self._own_page(request)
        if call.action == "models":
            return Answer.json(await asyncio.to_thread(self._models, request, unquote(call.name)))
        if call.action == "search":
            admission.check_search(request, call, self.services.config)
            return None
        return await self._stored_response(request, call)

    def _own_page(self, request: Incoming) -> Answer:
        if request.path == "/metrics":
            return Answer(200, self.services.metrics.render(), content_type=metrics.CONTENT_TYPE.encode())
        if request.path == "/healthz":
            return Answer.json({"status": "ok"})
        raise Failure(404, "The request's path was changed to one that Crosswire does not serve.")

    async def _stored_response(self, request: Incoming, call: endpoints.Call) -> Answer | None:
        config = self.services.config
        name = unquote(call.name)
        history = self.services.state.history(access.scope(request, config), STORED_HISTORY)
        reaches_vendor = admission.may_pass(request, config) and config.sends_to(request.host)
        vendor_may_have_it = reaches_vendor and not ids.is_minted(name)
        try:
            if call.action == "input_items":
                return Answer.json(await history.input_items(name, dict(parse_qsl(request.query))))
            if request.method == "GET":
                return Answer.json(await history.retrieve(name))
            deleted = await history.delete(name)
        except Failure as failure:
            if failure.status == 404 and vendor_may_have_it:
                return None
            raise
        if vendor_may_have_it:
            return None  # The vendor's copy must go too.
        return Answer.json(deleted)

    def _models(self, request: Incoming, name: str) -> Json:
        shape: catalogue.Shape = "anthropic" if endpoints.protocol_of(request) == ANTHROPIC else "openai"
        if "client_version=" in request.query or request.path.endswith("/codex/models"):
            shape = "codex"
        if not name:
            return catalogue.list_models(self.services.config, shape)
        if model := catalogue.describe_model(self.services.config, name, shape):
            return model
        raise Failure(404, f"No route leads to the model `{shorten(name, 200)}`.", "model_not_found")
