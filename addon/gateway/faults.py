"""The addon fails closed: whatever is raised becomes an error in the client's own protocol."""

import logging
from collections.abc import Sequence
from math import ceil

from crosswire.addon.config import Config
from crosswire.addon.ingress.request import Answer
from crosswire.addon.routing.causes import Cause, cause_of
from crosswire.addon.telemetry import redaction
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import Header, Protocol, jsonio
from crosswire.translation import Failure, error_body
from crosswire.translation.registry import WIRES

CLIENT_LEFT = "The client went away."
STOPPING = "Crosswire is restarting. Try again."  # Also the message with which a task is cancelled for that.

logger = logging.getLogger(__name__)


def as_failure(error: Exception) -> Failure:
    """An exception's text may quote a prompt or a key, so only its type and place are reported."""
    if isinstance(error, Failure):
        return error
    message = f"Crosswire failed with {type(error).__name__} at {_origin(error)}. This is a bug; please report it."
    logger.error(message)
    return Failure(500, message)


def _origin(error: Exception) -> str:
    entry = error.__traceback__
    if entry is None:
        return "?"
    while entry.tb_next:
        entry = entry.tb_next
    return f"{entry.tb_frame.f_globals.get('__name__')}:{entry.tb_lineno}"


def record_failure(error: Exception, transcript: Transcript) -> Failure:
    failure = as_failure(error)
    # The frames hold the bodies, in a cycle that would keep them until the collector runs.
    failure.__traceback__ = None
    failure.__context__ = None
    transcript.failure = failure
    return failure


def record_client_left(transcript: Transcript) -> None:
    transcript.status = 499
    transcript.failure = Failure(499, CLIENT_LEFT, "client_left")


def proxy_login_failure(provider: str) -> Failure:
    """For a 407 on the way to a provider. If that were passed on, the client would take it for Crosswire's own."""
    return Failure(502, f"The proxy on the way to `{provider}` answered HTTP 407: check `upstream_auth`.")


def error_answer(protocol: Protocol, failure: Failure, config: Config, headers: Sequence[Header] = ()) -> Answer:
    named = dict(headers)
    wait = WIRES[protocol].retry_after(failure)
    if cause_of(failure) is Cause.NO_CREDIT:
        named.pop(b"retry-after", None)
        named.pop(b"retry-after-ms", None)
        named[b"x-should-retry"] = b"false"  # The vendors' SDKs and Claude Code would retry a 429.
    elif wait is not None:
        named[b"retry-after"] = b"%d" % ceil(wait)  # Not every client reads a date or a fraction.
    if failure.status == 407:
        named[b"proxy-authenticate"] = b'Basic realm="Crosswire"'
    body = redaction.scrub_error(jsonio.dumps(error_body(protocol, failure)), config.secrets)
    return Answer(failure.status, body, list(named.items()))
