"""Fixtures over tests/support, whose docstring shows their use."""

import os
from contextlib import ExitStack

import pytest

from tests.support.certificates import Authority
from tests.support.provider import Provider
from tests.support.proxy import NO_METADATA, Proxy, make_confdir


def pytest_configure():
    os.environ.update(NO_METADATA)


@pytest.fixture(scope="session")
def confdir(tmp_path_factory):
    """Each xdist worker has a temporary folder, and so a CA, of its own."""
    return make_confdir(tmp_path_factory.mktemp("mitmproxy"))


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """Signs TLS providers' certificates. The proxies of `start_proxy` trust it."""
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def start_proxy(tmp_path_factory, confdir, authority):
    """Starts proxies that last until the module ends, which fails if one has logged a traceback."""
    with ExitStack() as running:

        def start(routes, *, program="mitmdump", args=(), env=()):
            folder = tmp_path_factory.mktemp("proxy")
            proxy = Proxy(routes, folder, confdir, program=program, trust=authority, args=args, env=env)
            return running.enter_context(proxy)

        yield start


@pytest.fixture(scope="module")
def provider():
    """A third party's server on plain HTTP/1.1."""
    with Provider() as running:
        yield running


@pytest.fixture(autouse=True)
def _fresh_provider(request):
    """Each test finds `provider` reset, and fails if it leaves refusals behind: a retry could hide them."""
    if "provider" not in request.fixturenames:
        yield
        return
    provider = request.getfixturevalue("provider")
    provider.reset()
    yield
    assert not provider.refusals
