"""The gateway's front: every request is admitted here, and those that are served are sent to their handler."""

import asyncio
import logging
from collections.abc import Callable

from crosswire.addon.gateway import counting, embeddings, lookups
from crosswire.addon.gateway.client import Client, WithHeaders
from crosswire.addon.gateway.faults import STOPPING, as_failure, error_answer, record_client_left, record_failure
from crosswire.addon.gateway.generation import Generation
from crosswire.addon.gateway.pipeline import Pipeline
from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress import access, admission, endpoints, origins
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.telemetry.transcript import Transcript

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

    def stop_all(self) -> None:
        """The process is about to end, so each reply that is under way ends with an error."""
        for tasks in self._tasks.values():
            for task in tasks:
                task.cancel(STOPPING)

    def admit(self, request: Incoming) -> admission.Verdict:
        try:
            self._refresh_config()
            config = self.services.config
            if origins.is_preflight(request) and self._is_for_allowed_page(request):
                return origins.preflight_answer(request)  # A browser sends it with no key, even from another machine.
            if embeddings.is_asked_for(request, config):
                access.check_machine(request, config)
                return "serve"  # Only its body tells whether it has a route.
            return admission.admit(request, config)
        except Exception as error:
            return self.refuse(request, error)

    def _is_for_allowed_page(self, request: Incoming) -> bool:
        """Such a page may read what the models' endpoints answer, but not the proxy's own pages."""
        config = self.services.config
        if not origins.is_allowed(request, config):
            return False
        if not request.is_own_address and not config.decrypts(request.host, request.port):
            return False
        is_endpoint = any(endpoints.recognise(method, request.path) for method in ("POST", "GET"))
        return is_endpoint or request.path.endswith(embeddings.PATH)

    def refuse(self, request: Incoming, error: Exception) -> Answer:
        failure = as_failure(error)
        if failure.status in (401, 403, 407, 413):
            logger.info("Refused with %d: %r", failure.status, failure.message)
        answer = error_answer(endpoints.protocol_of(request), failure, self.services.config)
        if self._is_for_allowed_page(request):
            answer.headers += origins.reply_headers(request)
        return answer

    async def serve(self, request: Incoming, client: Client) -> bool:
        """False if the request turns out to be the vendor's to answer."""
        if self._is_for_allowed_page(request):
            client = WithHeaders(client, origins.reply_headers(request))
        call = endpoints.recognise(request.method, request.path)
        if call and call.protocol and call.action in ("generate", "compact", "count"):
            transcript = Transcript(call.protocol, call.action)
            await self._use_model(request, call, transcript, client)
            return True
        try:
            if embeddings.is_asked_for(request, self.services.config):
                return await self._embed(request, client)
            answer = await lookups.answer(self.services, request, call)
        except Exception as error:
            answer = self.refuse(request, error)
        if answer is None:
            return False
        await client.answer(answer)
        return True

    async def _use_model(self, request: Incoming, call: endpoints.Call, transcript: Transcript, client: Client) -> None:
        """Answers and accounts for one generation or token count."""
        transcript.key = access.key_name(request, self.services.config)
        self.services.activity.begin(transcript)
        client.follow(transcript)
        self.services.metrics.in_flight += 1
        try:
            try:
                pipeline = Pipeline(self.services, request, call, transcript)
                await pipeline.route()
            except Exception as error:
                await client.answer(self._failed(error, transcript), transcript)
                return
            if call.action == "count":
                await client.answer(await self._count(pipeline), transcript)
            else:
                await Generation(pipeline, client).run()
        except asyncio.CancelledError:
            record_client_left(transcript)
            await client.left(transcript)
            raise
        finally:
            self.services.metrics.in_flight -= 1
            self.services.activity.end(transcript)
            self._account_for(transcript)

    async def _embed(self, request: Incoming, client: Client) -> bool:
        """False if the request has no route, and goes on to its vendor."""
        config = self.services.config
        routed = embeddings.find_route(request, config)
        if routed is None:
            admission.admit(request, config)  # It raises unless the request may go on.
            return False
        access.check_not_a_web_page(request, config)
        transcript = Transcript(endpoints.protocol_of(request), "embed")
        transcript.key = access.key_name(request, config)
        client.follow(transcript)
        try:
            answer = await embeddings.relay(self.services, routed, transcript)
        except asyncio.CancelledError:
            record_client_left(transcript)
            await client.left(transcript)
            raise
        except Exception as error:
            answer = self._failed(error, transcript)
        finally:
            self._account_for(transcript)
        await client.answer(answer, transcript)
        return True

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
            self.services.budgets.record(transcript, outcome)
            self.services.activity.record(outcome)
        level = logging.INFO
        if transcript.failure:
            level = logging.WARNING
        if logger.isEnabledFor(level):
            logger.log(level, "%s", transcript.summary())
