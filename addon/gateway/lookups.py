"""The requests that use no model: the list of models, stored responses, and the proxy's own pages."""

import asyncio
from urllib.parse import parse_qsl, unquote

from crosswire.addon.gateway import codex_catalogue
from crosswire.addon.gateway.catalogue import Catalogue, providers_to_ask
from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress import access, admission, endpoints
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.provider.model_lists import Listing
from crosswire.addon.telemetry import metrics
from crosswire.protocol import Json
from crosswire.translation.failure import Failure, shorten
from crosswire.translation.rules import ids

_LIST_SECONDS = 1.0  # Clients ask for the list as they start.


async def answer(services: Services, request: Incoming, call: endpoints.Call | None) -> Answer | None:
    """None if the request is the vendor's to answer."""
    if call is None:
        return await _own_page(services, request)
    if call.action == "models":
        lists = await services.model_lists.get(providers_to_ask(services.config), seconds=_LIST_SECONDS)
        return Answer.json(await asyncio.to_thread(_models, services, lists, request, unquote(call.name)))
    if call.action == "search":
        admission.check_search(request, call, services.config)
        return None
    return await _stored_response(services, request, call)


async def _own_page(services: Services, request: Incoming) -> Answer:
    if request.path == admission.STATUS_PAGE and services.status_page:
        return await services.status_page(request)
    if request.path == "/metrics":
        return Answer(200, services.metrics.render(), content_type=metrics.CONTENT_TYPE.encode())
    if request.path == "/healthz":
        return Answer.json({"status": "ok"})
    raise Failure(404, "The request's path was changed to one that Crosswire does not serve.")


def _models(services: Services, lists: dict[str, Listing], request: Incoming, name: str) -> Json:
    """The model called `name`, or all of them if that is empty."""
    wire = endpoints.wire_of(request)
    catalogue = Catalogue(services.config, wire, services.windows.known, lists)
    if codex_catalogue.is_asked_for(request):
        if not name:
            return codex_catalogue.list_models(catalogue)
        entry = codex_catalogue.describe_model(catalogue, name)
        if entry:
            return entry
    else:
        if not name:
            return wire.write_model_list(catalogue.models())
        model = catalogue.model(name)
        if model:
            return wire.write_model(model)
    raise Failure(404, f"No route leads to the model `{shorten(name, 200)}`.", "model_not_found")


async def _stored_response(services: Services, request: Incoming, call: endpoints.Call) -> Answer | None:
    config = services.config
    shapes = endpoints.wire_of(request).stored_history
    assert shapes  # Only such a protocol has these endpoints.
    history = services.state.history(access.scope(request, config), shapes)
    response_id = unquote(call.name)
    reaches_vendor = admission.may_pass(request, config) and config.sends_to(request.host)
    vendor_may_have_it = reaches_vendor and not ids.is_minted(response_id)
    try:
        if call.action == "input_items":
            return Answer.json(await history.input_items(response_id, dict(parse_qsl(request.query))))
        if request.method == "GET":
            return Answer.json(await history.retrieve(response_id))
        deleted = await history.delete(response_id)
    except Failure as failure:
        if failure.status == 404 and vendor_may_have_it:
            return None
        raise
    if vendor_may_have_it:
        return None  # The vendor's copy must go too.
    return Answer.json(deleted)
