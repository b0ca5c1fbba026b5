"""Where tokens come from, one file each, and the cache that keeps one fresh.

`login: aws` names the file `aws.py`, and the extra that installs its library. Each file has `ADVICE`, which says what
to do when it fails, and `fetch(source)`, which gives a `Token`. A file is imported when it is first needed.
"""

import asyncio
import importlib
import logging
import math
import pkgutil
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from crosswire.addon.provider.destination import TokenSource
from crosswire.protocol import Header
from crosswire.translation import Failure

COMMAND = "command"
CLOUDS = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.name != COMMAND)
WAIT_SECONDS = 30.0

_EARLY_SECONDS = 120  # A token is renewed this long before it expires, while requests go on using it.
_MARGIN_SECONDS = 10  # For the way to the provider.
_PAUSE_SECONDS = 5  # After a failure, so that a busy client does not start a login for each request.
# How long a request waits for a login that failed last time. A fallback may work meanwhile.
_PATIENCE_SECONDS = 3.0
_HEADER_VALUE = re.compile(r"[!-~]+")
# Their debug records hold credentials, and mitmweb shows records of every level.
_LIBRARY_LOGGERS = ("azure", "botocore", "google", "msal", "urllib3")

# By provider. They outlast a reload, as a token stays valid and a request under way may still hold an earlier one.
_recent_tokens: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=16))

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Token:
    text: str = field(repr=False)
    expires_at: float  # By the wall clock, which runs on while a laptop sleeps.
    scheme: str | None = None  # Where it does not go in the same header as a key.
    headers: tuple[Header, ...] = ()  # Sent with it.


class NoToken(Exception):
    """Raised by a `fetch`, with a reason that is safe to show."""


class LoginFailure(Failure):
    """The provider cannot be used for now, though the request and the route may be right."""


def recent_tokens() -> tuple[str, ...]:
    """To hide wherever keys are hidden."""
    return tuple(token for tokens in tuple(_recent_tokens.values()) for token in tuple(tokens))


class TokenCache:
    """One provider's token. However many requests wait for a new one, it is fetched once."""

    def __init__(self, provider_name: str, source: TokenSource) -> None:
        self._provider_name = provider_name
        self._source = source
        self._token: Token | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._next_renewal_at = -math.inf  # By the monotonic clock.
        self._problem = ""

    async def get(self) -> Token:
        if self._token:
            seconds_left = self._token.expires_at - time.time()
            if seconds_left < _EARLY_SECONDS:
                self._start_renewal()
            if seconds_left > _MARGIN_SECONDS:
                return self._token
            self._token = None
        self._start_renewal()
        await self._wait_for_renewal()
        if self._token is None:
            # A 400, since clients retry a 401 or a 500 and then hide its message.
            raise LoginFailure(400, self._problem)
        return self._token

    def discard(self, rejected: Token) -> None:
        """Another request may have had it replaced already."""
        if self._token is rejected:
            self._token = None

    async def _wait_for_renewal(self) -> None:
        """Unlike a plain `await`, `wait` does not cancel it for the others when one client leaves."""
        if self._renewal is None:
            return
        patience = None
        if self._problem:
            patience = _PATIENCE_SECONDS
        await asyncio.wait([self._renewal], timeout=patience)

    def _start_renewal(self) -> None:
        is_pausing = time.monotonic() < self._next_renewal_at
        if self._renewal or (is_pausing and (self._token or self._problem)):
            return
        self._renewal = asyncio.create_task(self._renew())

    async def _renew(self) -> None:
        try:
            token = await asyncio.wait_for(_in_thread(lambda: _fetch(self._source)), WAIT_SECONDS)
        except TimeoutError:
            self._note_problem(f"the login took more than {WAIT_SECONDS:g} seconds.")
        except NoToken as error:
            self._note_problem(str(error))
        else:
            self._token = token
            self._problem = ""
            recent = _recent_tokens[self._provider_name]
            if token.text in recent:
                recent.remove(token.text)
            recent.append(token.text)
        finally:
            self._renewal = None
            # A success pauses early renewals too: a library may give the same token until it has nearly expired.
            self._next_renewal_at = time.monotonic() + _PAUSE_SECONDS

    def _note_problem(self, reason: str) -> None:
        self._problem = f"Crosswire could not log in to the provider `{self._provider_name}`: {reason}"
        logger.warning(self._problem)


def _fetch(source: TokenSource) -> Token:
    """Blocks, as both the libraries and their imports do."""
    try:
        login = importlib.import_module(f"{__name__}.{source.login}")
    except ImportError:
        raise NoToken(
            f"its library is not installed. Install Crosswire with the extra `crosswire[{source.login}]` "
            "and start it again, or give the provider an `api_key`."
        ) from None
    for name in _LIBRARY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        token: Token = login.fetch(source)
    except NoToken as error:
        raise NoToken(f"{error}. {login.ADVICE}") from None
    except Exception as error:  # Its text may quote credentials.
        raise NoToken(f"the login failed with {type(error).__name__}. {login.ADVICE}") from None
    if not _HEADER_VALUE.fullmatch(token.text):
        raise NoToken(f"what it got is not a token, which is one word of plain ASCII. {login.ADVICE}")
    return token


def _in_thread(work: Callable[[], Token]) -> asyncio.Future[Token]:
    """Not `asyncio.to_thread`: a login that hangs would hold up DNS look-ups, which share that pool, and the exit."""
    result: Future[Token] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="crosswire-login", daemon=True).start()
    return asyncio.wrap_future(result)
