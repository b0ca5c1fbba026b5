# ruff: noqa: F401, F811 (imported fixtures)
import os

import pytest

from tests.support.command import User
from tests.support.proxy import routes_to
from tests.support.sockets import SocketServer
from tests.support.surroundings import surrounded, vendor, vendor_server


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    """The developer's own proxy, CAs, keys and base URLs must not steer a test's clients."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "SSL_CERT_")
        ):
            monkeypatch.delenv(name)
    return monkeypatch


@pytest.fixture(scope="module")
def bare():
    """A server whose script is given the socket."""
    with SocketServer() as server:
        yield server


@pytest.fixture
def user(tmp_path, confdir, provider):
    """Runs the `crosswire` command, with routes to `provider`."""
    user = User(tmp_path, confdir)
    user.write_routes(routes_to(provider))
    return user


@pytest.fixture(scope="module")
def running(start_proxy, routes, vendor_server):
    """A proxy on the module's `routes`, under which every host's name leads to `vendor`."""
    return start_proxy(routes, **surrounded(vendor_server))


@pytest.fixture
def proxy(running, routes):
    """`running`, with any edits that an earlier test made to its routes undone."""
    running.write_routes(routes)
    return running
