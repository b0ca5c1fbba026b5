"""Asks providers which models they have. The answers are kept in the user's cache folder."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from urllib.parse import urlencode, urlsplit

from crosswire.addon.provider import model_list_cache, transport
from crosswire.addon.provider.auth import Logins
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.provider.model_list_cache import Saved
from crosswire.addon.provider.profile import build_profile
from crosswire.addon.upstream.fetch import FetchError, fetch
from crosswire.addon.upstream.interface import Sender
from crosswire.protocol import WireError, jsonio
from crosswire.translation.failure import Failure
from crosswire.translation.model_list import ListedModel
from crosswire.translation.registry import COMMONEST, WIRES

MOST_SECONDS = 10  # For all the pages of one list.
_MOST_PAGES = 50
_MOST_MODELS = 5000
_MOST_PAGE_BYTES = 16 << 20
_FRESH_SECONDS = 3600
_RETRY_SECONDS = 60
_LOCAL_FRESH_SECONDS = 2  # People pull and load models as they work.
_LOCAL_HOSTS = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True, slots=True)
class Listing:
    models: dict[str, ListedModel] = field(default_factory=dict)  # By name. After a failure, the last good list.
    problem: str | None = None


class Need(Enum):
    ANY = auto()  # An old list is nearly right, so it is given at once while a new one is fetched.
    RECENT = auto()
    NEW = auto()


class _NoList(Exception):
    pass


class ModelLists:
    def __init__(self, send: Sender) -> None:
        self._send = send
        self._logins = Logins()
        self._asking: dict[Provider, asyncio.Task[Listing]] = {}

    async def get(self, providers: Iterable[Provider], *, seconds: float, need: Need = Need.ANY) -> dict[str, Listing]:
        """By provider's name. A provider that takes longer than `seconds` is still asked, for the next time."""
        providers = list(providers)
        listings = await asyncio.gather(*(self._get(provider, seconds, need) for provider in providers))
        return {provider.name: listing for provider, listing in zip(providers, listings, strict=True)}

    async def finish(self) -> None:
        await asyncio.gather(*self._asking.values())

    async def _get(self, provider: Provider, seconds: float, need: Need) -> Listing:
        saved = await asyncio.to_thread(model_list_cache.read, provider)
        if saved and _will_do(saved, provider, need):
            return _listing(saved)
        if provider not in self._asking:
            self._asking[provider] = asyncio.create_task(self._renew(provider, saved))
            self._asking[provider].add_done_callback(lambda _: self._asking.pop(provider))
        task = self._asking[provider]
        if saved and saved.models and need is Need.ANY and not _is_local(provider):
            return _listing(saved)
        await asyncio.wait([task], timeout=seconds)
        if task.done():
            return task.result()
        return replace(_listing(saved), problem="it has not answered yet")

    async def _renew(self, provider: Provider, old: Saved | None) -> Listing:
        try:
            async with asyncio.timeout(MOST_SECONDS):
                models = await self._ask(_where_listed(provider))
            saved = Saved(time.time(), models, failed=False)
            listing = _listing(saved)
        except (_NoList, FetchError, WireError, Failure, TimeoutError) as error:
            listing = replace(_listing(old), problem=str(error) or f"no list came in {MOST_SECONDS} s")
            saved = Saved(time.time(), list(listing.models.values()), failed=True)
        await asyncio.to_thread(model_list_cache.write, provider, saved)
        return listing

    async def _ask(self, destination: Destination) -> list[ListedModel]:
        reader = destination.wire.model_list
        models: list[ListedModel] = []
        query = reader.first_query()
        for _ in range(_MOST_PAGES):
            page = await self._page(destination, query)
            models += reader.models(page)
            if len(models) > _MOST_MODELS:
                raise _NoList(f"it lists more than {_MOST_MODELS:,} models")
            next_query = reader.next_query(page)
            if next_query is None or next_query == query:  # Some hosts ignore the cursor.
                return models
            query = next_query
        raise _NoList(f"its list has more than {_MOST_PAGES} pages")

    async def _page(self, destination: Destination, query: dict[str, str]) -> object:
        provider = destination.provider
        endpoint = transport.endpoint(provider, "models")
        endpoint = endpoint._replace(method="GET", path=transport.with_query(endpoint.path, urlencode(query)))
        login = self._logins.get(destination, next(iter(provider.api_keys), None))
        headers = transport.provider_headers(destination, provider.protocol, [])
        headers = await login.authenticate(endpoint, headers, b"")
        reply = await fetch(self._send, endpoint, headers, seconds=MOST_SECONDS, max_bytes=_MOST_PAGE_BYTES)
        # The body is never quoted, as it may repeat the key.
        if reply.status in (401, 403):
            raise _NoList(f"it answered HTTP {reply.status}; check its key")
        if reply.status != 200:
            raise _NoList(f"it answered HTTP {reply.status}")
        try:
            return jsonio.loads(reply.body)
        except WireError:
            raise _NoList("its reply is not JSON") from None


def can_list(provider: Provider) -> bool:
    """A cloud has no list at this address, or one of models that the account has not deployed."""
    is_cloud = provider.preset is not None and bool(provider.preset.cloud)
    return not is_cloud and not provider.missing_variable


def _where_listed(provider: Provider) -> Destination:
    """A host that imitates another vendor's protocol has its list beside its Chat Completions."""
    preset = provider.preset
    if preset and COMMONEST.name in preset.urls:
        is_imitation = WIRES[provider.protocol].vendor != preset.name
        if is_imitation and provider.base_url == preset.urls.get(provider.protocol):
            provider = replace(provider, protocol=COMMONEST.name, base_url=preset.urls[COMMONEST.name])
    profile = build_profile(preset, provider.protocol, provider.base_url, "").overlaid(provider.settings)
    return Destination(provider, "", profile, "configured", False)


def _listing(saved: Saved | None) -> Listing:
    if saved is None:
        return Listing()
    return Listing({model.name: model for model in saved.models})


def _will_do(saved: Saved, provider: Provider, need: Need) -> bool:
    if need is Need.NEW or (need is Need.RECENT and saved.failed):
        return False
    age = time.time() - saved.time
    if _is_local(provider):
        return 0 <= age < _LOCAL_FRESH_SECONDS
    if saved.failed:
        return 0 <= age < _RETRY_SECONDS
    return 0 <= age < _FRESH_SECONDS


def _is_local(provider: Provider) -> bool:
    return urlsplit(provider.base_url).hostname in _LOCAL_HOSTS
