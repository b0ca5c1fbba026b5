"""The gateway's front: every request is admitted here, and those that are served are sent to their handler."""

import asyncio
import logging
from collections.abc import Callable
from urllib.parse import parse_qsl, unquote

from crosswire.addon.gateway import catalogue, counting
from crosswire.addon.gateway.client import Client
from crosswire.addon.gateway.faults import as_failure
from crosswire.addon.gateway.generation import Generation
from crosswire.addon.gateway.services import Services, error_answer
from crosswire.addon.ingress import access, admission, endpoints
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.telemetry import metrics
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import ANTHROPIC, Json
from crosswire.translation import Failure
from crosswire.translation.rules.ids import MARK

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(self, services: Services, refresh_config: Callable[[], None]) -> None:
        self.services, self._refresh_config = services, refresh_config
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
            await self._use_model(request, call, Transcript(call.protocol, call.action), client)
            return True
        try:
            answer = await self._look_up(request, call) if call else self._own_page(request)
        except Exception as error:
            answer = self.refuse(request, error)
        if answer:
            await client.answer(answer)
        return answer is not None

    async def _use_model(self, request: Incoming, call: endpoints.Call, transcript: Transcript, client: Client) -> None:
        services = self.services
        services.metrics.in_flight += 1
        try:
            if call.action == "count":
                await client.answer(await self._count(request, call, transcript), transcript)
            else:
                await Generation(services, request, call, transcript).run(client)
        except asyncio.CancelledError:
            transcript.status, transcript.failure = 499, Failure(499, "The client went away.", "client_left")
            await client.left(transcript)
            raise
        finally:
            services.metrics.in_flight -= 1
            if call.action != "count":
                services.metrics.observe(outcome := transcript.outcome())
                services.ledger.record(outcome)
            if logger.isEnabledFor(level := logging.WARNING if transcript.failure else logging.INFO):
                logger.log(level, "%s", transcript.summary())

    async def _count(self, request: Incoming, call: endpoints.Call, transcript: Transcript) -> Answer:
        try:
            return Answer.json(await counting.count(self.services, request, call, transcript))
        except Exception as error:
            failure = transcript.failure = as_failure(error)
            transcript.status = failure.status
            return self.refuse(request, failure)

    def _own_page(self, request: Incoming) -> Answer:
        if request.path == "/metrics":
            return Answer(200, self.services.metrics.render(), content_type=metrics.CONTENT_TYPE.encode())
        if request.path == "/healthz":
            return Answer.json({"status": "ok"})
        raise Failure(404, "The request's path was changed to one that Crosswire does not serve.")

    async def _look_up(self, request: Incoming, call: endpoints.Call) -> Answer | None:
        config, state, name = self.services.config, self.services.state, unquote(call.name)
        if call.action == "models":
            return Answer.json(await asyncio.to_thread(self._models, request, name))
        if call.action == "search":
            admission.check_search(request, call, config)
            return None
        scope = access.scope(request, config)
        vendor_has_it = admission.may_pass(request, config) and config.sends_to(request.host) and f"_{MARK}" not in name
        try:
            if call.action == "input_items":
                return Answer.json(await state.input_items(scope, name, dict(parse_qsl(request.query))))
            if request.method == "GET":
                return Answer.json(await state.retrieve(scope, name))
            deleted = await state.delete(scope, name)
        except Failure as failure:
            if failure.status == 404 and vendor_has_it:
                return None
            raise
        return None if vendor_has_it else Answer.json(deleted)

    def _models(self, request: Incoming, name: str) -> Json:
        shape: catalogue.Shape = "anthropic" if endpoints.protocol_of(request) == ANTHROPIC else "openai"
        if "client_version=" in request.query or request.path.endswith("/codex/models"):
            shape = "codex"
        if not name:
            return catalogue.list_models(self.services.config, shape)
        if model := catalogue.describe_model(self.services.config, name, shape):
            return model
        raise Failure(404, f"No route leads to the model `{name[:200]}`.", "model_not_found")
