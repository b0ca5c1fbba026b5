"""The providers' lists of models, for a command that has no proxy to ask through."""

import asyncio
import base64
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from crosswire.addon.cli import environment, trust
from crosswire.addon.config import Config
from crosswire.addon.gateway.catalogue import Catalogue, providers_to_ask
from crosswire.addon.provider.destination import Provider
from crosswire.addon.provider.model_lists import MOST_SECONDS, Listing, ModelLists, Need
from crosswire.addon.upstream.interface import USUAL_PORTS
from crosswire.addon.upstream.pool import Pool
from crosswire.addon.upstream.settings import Address, Settings, TlsSettings
from crosswire.translation.wire import Wire

_START_SECONDS = 0.5
_FIRST_START_SECONDS = 4


def catalogue_for_start(config: Config, wire: Wire) -> Catalogue:
    """A client that is about to start waits only briefly, unless it would otherwise have no model at all."""
    seconds: float = _FIRST_START_SECONDS
    has_catch_all = config.defaults or any(route.is_catch_all for route in config.routes)
    if has_catch_all or Catalogue(config, wire).usable_names():
        seconds = _START_SECONDS
    return Catalogue(config, wire, lists=_ask(providers_to_ask(config), seconds, Need.ANY))


def ask_and_wait(providers: Sequence[Provider], *, refresh: bool = False) -> dict[str, Listing]:
    need = Need.RECENT
    if refresh:
        need = Need.NEW
    return _ask(providers, MOST_SECONDS + 1, need)


def _ask(providers: Sequence[Provider], seconds: float, need: Need) -> dict[str, Listing]:
    """A thread does the asking, so that a late answer still reaches the cache while the command goes on."""
    if not providers:
        return {}
    settings = _connection_settings()
    result: Future[dict[str, Listing]] = Future()

    async def get_lists() -> None:
        pool = Pool(lambda: settings)
        lists = ModelLists(pool.send)
        try:
            result.set_result(await lists.get(providers, seconds=seconds, need=need))
        except Exception as error:
            result.set_exception(error)
        await lists.finish()
        pool.close()

    threading.Thread(target=lambda: asyncio.run(get_lists()), daemon=True).start()
    return result.result()


def _connection_settings() -> Settings:
    """The same roots and the same company proxy as `serve` uses."""
    tls = TlsSettings(ca_file=str(trust.for_providers(os.environ)))
    url = environment.upstream(os.environ)
    if url is None:
        return Settings(tls)
    os.environ.update(environment.no_proxy(os.environ))
    is_tls = url.scheme == "https"
    address = Address(is_tls, url.hostname or "", url.port or USUAL_PORTS[url.scheme])
    login = environment.upstream_login(url)
    if login is None:
        return Settings(tls, proxy=address)
    return Settings(tls, proxy=address, proxy_login=b"Basic " + base64.b64encode(login.encode()))
