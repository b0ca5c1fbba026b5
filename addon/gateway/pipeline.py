"""The steps from a client's payload to a request for a provider: route, expand, translate, prepare, authenticate.

Generations and token counts both take this path, and a generation's reply is stored at its end. Every attempt starts
again from the client's own payload.
"""

from dataclasses import dataclass, replace
from functools import partial

from crosswire.addon.gateway.prefix_cache import Reuse
from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress import access, endpoints
from crosswire.addon.ingress.body import check_expanded, read_payload
from crosswire.addon.ingress.request import Incoming
from crosswire.addon.provider import clouds, demo, transport
from crosswire.addon.provider.auth import Login
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.prepare import prepare
from crosswire.addon.provider.profile import Profile
from crosswire.addon.routing import routes
from crosswire.addon.routing.clients import purpose_of
from crosswire.addon.routing.clients.purpose import Purpose
from crosswire.addon.routing.failover import Candidate
from crosswire.addon.routing.selection import Selection
from crosswire.addon.routing.traits import Traits
from crosswire.addon.store.history import History
from crosswire.addon.telemetry.transcript import ProviderCall, Transcript
from crosswire.addon.upstream.interface import Endpoint, Listener, Sender, Transfer
from crosswire.protocol import Header, Json, jsonio
from crosswire.translation import Exchange, Failure, Loss, new_context
from crosswire.translation.registry import WIRES
from crosswire.translation.replies import ReplyTranslator
from crosswire.translation.rules import ids
from crosswire.translation.wire import Action


@dataclass(slots=True)
class Translated:
    """The client's request in the protocol of one destination."""

    destination: Destination
    profile: Profile  # The destination's, with what its rejections have taught.
    action: Action  # The provider's endpoint.
    exchange: Exchange


@dataclass(slots=True)
class Outgoing:
    """A request that is ready to send."""

    destination: Destination
    endpoint: Endpoint
    headers: list[Header]
    body: bytes
    record: ProviderCall  # Its entry in the transcript.
    sender: Sender

    def send(self, listener: Listener) -> Transfer:
        return self.sender(self.endpoint, self.headers, self.body, listener)

    def headers_for_client(self, reply_headers: list[Header]) -> list[Header]:
        return transport.reply_headers(
            reply_headers, same_protocol=not self.destination.translated, original=self.destination.kind == "original"
        )


class Pipeline:
    """One client request. Each step raises `Failure` if the request cannot go on."""

    def __init__(self, services: Services, request: Incoming, call: endpoints.Call, transcript: Transcript) -> None:
        self.services = services
        self.config = services.config  # A reload does not change a request that is under way.
        self.action = call.action
        self.transcript = transcript
        self.wire = WIRES[transcript.protocol]  # The client's protocol.
        self._request = request
        # Says whose stored state this request may use. Most requests never ask.
        self._scope = partial(access.scope, request, self.config)
        self._reuse = Reuse(services.prefixes, self._scope, self.wire)
        self.payload = read_payload(request, self._reuse.parse)
        self._context = new_context()  # One seed for all attempts, so that the reply keeps its id.
        self._recall_loss: Loss | None = None
        self._history: History | None = None
        self._checked_expansion = False
        if self.wire.stored_history:
            self._history = services.state.history(self._scope(), self.wire.stored_history)

        self._addressed = endpoints.addressed_base(request, call)  # The base URL that the client named.
        self.plan: routes.Plan  # Set by `route`.

    async def route(self) -> None:
        transcript = self.transcript
        model = self.payload["model"]
        purpose = self._purpose()
        if purpose.chosen_model and not routes.has_route(self.config, model, self.wire.name):
            model = purpose.chosen_model
            self.payload = self.payload | {"model": model}
        transcript.model = model[: routes.MAX_MODEL_LENGTH]
        transcript.role = purpose.role or ""
        transcript.session = purpose.session
        met = None
        conditional = routes.conditional_routes(self.config, transcript.model, self.wire.name)
        if conditional:
            selection = Selection(
                config=self.config,
                estimates=self.services.estimates,
                traits=Traits(self.wire, await self._with_stored_history()),
                role=purpose.role or "main",
                addressed=self._addressed,
                may_have_tokens=self.may_have_tokens,
            )
            met = selection.first_met(conditional)
        self.plan = routes.plan(self.config, model, self.wire.name, self._addressed, met)
        transcript.route = self.plan.route

    def _purpose(self) -> Purpose:
        purpose = purpose_of(self._request.named, self.wire, self.payload)
        if self.action == "compact":
            return purpose._replace(role="compaction")
        if self.action == "count":
            return purpose._replace(role=None)  # The count is wanted of the model that will get the prompt.
        return purpose

    async def _with_stored_history(self) -> Json:
        if self._history is None:
            return self.payload
        try:
            expanded = await self._history.expand(self.payload, None, None)
        except Failure:
            return self.payload  # The provider may hold it. If not, translation will say so.
        return self._as_if_sent(expanded)

    def _as_if_sent(self, expanded: Json) -> Json:
        """History from the store counts against the limits, once for all attempts, and goes through the cache."""
        shapes = self.wire.stored_history
        if expanded is self.payload or shapes is None or not shapes.refers_to_state(self.payload):
            return expanded
        text = jsonio.dumps(expanded)
        if not self._checked_expansion:
            check_expanded(self.wire, expanded, text, self._request.share)
            self._checked_expansion = True
        return self._reuse.with_known_items(expanded, text)

    def may_have_tokens(self, tokens: int) -> bool:
        """False if the request's length alone shows that it has fewer, which saves an estimate."""
        body = self._request.body
        if not body or b"content-encoding" in self._request.named:
            return True
        if any(self.payload.get(name) for name in self.wire.server_history_fields):
            return True
        return len(body) >= tokens

    async def recall_reasoning(self) -> None:
        """Fetches the reasoning that led to the history's tool calls, for a client that cannot carry it itself."""
        if self.wire.carries_reasoning_state:
            return
        read_store = partial(self.services.state.recall_reasoning, self._scope())
        recalled = await self._reuse.recall(self.payload, read_store)
        if recalled.reasoning:
            self._context = replace(self._context, recalled=recalled.reasoning)
        self._recall_loss = recalled.loss

    async def translate(self, destination: Destination, profile: Profile) -> Translated:
        await self._claim_held_ids(destination)
        holder = destination.state_holder
        try:
            return await self._translate(destination, profile, holder)
        except Failure as failure:
            if not holder or failure.param not in self.wire.server_history_fields:
                raise
        # The request has to be rewritten for this model, so the provider's own copy of the history is of no use.
        return await self._translate(destination, profile, None)

    async def _claim_held_ids(self, destination: Destination) -> None:
        if self._shared_issuer(destination):
            held_ids = self.wire.held_ids(self.payload)
            if held_ids:
                await self.services.owners.claim(self._scope(), held_ids)

    async def _translate(self, destination: Destination, profile: Profile, holder: str | None) -> Translated:
        action = self._provider_action(destination)
        payload = self.payload
        if self._history:
            payload = await self._history.expand(payload, holder, self._shared_issuer(destination))
            payload = self._as_if_sent(payload)
        if self.action == "compact" and action == "generate":
            payload = self.wire.compaction_request(payload)
        context = replace(self._context, target=profile.target)
        exchange = self._reuse.translate(destination.provider.protocol, payload, context)
        if action == "generate":
            exchange.stream_for_stops()
        if self._recall_loss:
            exchange.losses.add(*self._recall_loss)
        self.transcript.losses = exchange.losses
        return Translated(destination, profile, action, exchange)

    def _provider_action(self, destination: Destination) -> Action:
        if self.action == "count":
            return "count"
        if self.action == "compact" and destination.state_holder:
            return "compact"
        return "generate"  # A provider that cannot compact is asked to write a summary.

    def login(self, candidate: Candidate) -> Login:
        return self.services.logins.get(candidate.destination, candidate.key)

    async def prepare(self, translated: Translated, login: Login) -> Outgoing:
        """Fits the request to the model, addresses and authenticates it, and enters it in the transcript."""
        destination = translated.destination
        provider = destination.provider
        body = prepare(translated.exchange.request, destination, translated.profile, translated.exchange.losses)
        if translated.action != "generate":
            body = self._without_added_controls(body, translated)

        stream = translated.exchange.request.get("stream") is True
        endpoint = transport.endpoint(provider, translated.action, model=destination.model, stream=stream)
        if destination.kind == "original" and self._request.query:
            endpoint = endpoint._replace(path=transport.with_query(endpoint.path, self._request.query))
        headers = transport.provider_headers(destination, self.wire.name, self._request.headers)
        request = clouds.Request(endpoint, headers, body)
        losses = translated.exchange.losses
        endpoint, headers, body = clouds.fit(request, destination, losses, action=translated.action, stream=stream)
        headers = await login.authenticate(endpoint, headers, body)

        record = ProviderCall(provider.name, provider.base_url, provider.protocol, destination.model, body)
        record.price = destination.profile.price
        if self.services.keeps_flows():
            record.reply = []
            record.path = endpoint.path
            record.request_headers = headers
        self.transcript.calls.append(record)

        sender = self.services.send
        if destination.kind == "demo":
            sender = demo.send
        return Outgoing(destination, endpoint, headers, body, record, sender)

    def _without_added_controls(self, body: bytes, translated: Translated) -> bytes:
        """Translation and profiles add limits and other controls, which the endpoints that count or compact reject."""
        destination = translated.destination
        provider_wire = WIRES[destination.provider.protocol]
        accepted = {provider_wire.history_field}
        if translated.action == "count":
            accepted = set(provider_wire.count_fields)
        if not destination.translated and translated.profile.target.full_dialect:
            accepted.update(self.payload)  # The vendor may know fields that we do not.
        fields = jsonio.loads(body)
        kept = {name: value for name, value in fields.items() if name in accepted}
        if translated.action == "count":
            kept = provider_wire.count_request(kept, model=destination.model, base_url=destination.provider.base_url)
        return jsonio.dumps(kept)

    async def store(self, reply: ReplyTranslator, destination: Destination, *, id_is_inherited: bool) -> bool:
        """Saves what later turns may need of a finished reply. False if the client must be told that this failed."""
        reasoning = reply.kept()
        if reasoning:
            await self.services.state.save_reasoning(self._scope(), reasoning)
        shared = self._shared_issuer(destination)
        if shared and self.wire.makes_held_reply(self.payload):
            await self.services.owners.give(self._scope(), str(reply.response().get("id")))
        shapes = self.wire.stored_history
        if shapes is None or self._history is None:
            return True
        if shared is None and not shapes.wants_storing(self.payload):
            return True
        response = reply.response()
        holder = None
        # A provider cannot look its response up by an id that came from a keep-alive or from another attempt.
        if reply.is_relayed and not id_is_inherited and not ids.is_minted(shapes.response_id(response)):
            holder = destination.state_holder
        return await self._history.remember(self.payload, response, holder, shared)

    def _shared_issuer(self, destination: Destination) -> str | None:
        """The provider's issuer tag, if it may be sent ids and cannot tell the holders of our access keys apart."""
        if self.config.access_keys and destination.kind == "configured" and not destination.translated:
            return destination.profile.target.issuer
        return None
