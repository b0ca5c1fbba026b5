"""What is ready before the first request."""

from tests.support.faults import joined
from tests.support.outcomes import ask
from tests.support.protocols import CHAT, MESSAGES
from tests.support.provider import Provider
from tests.support.proxy import routes_to, wait_until


def test_only_the_warmed_models_provider_is_connected_to_and_the_first_request_uses_that(start_proxy, authority):
    with Provider(tls=authority) as wanted, Provider() as other:
        routes = joined(routes_to(wanted), routes_to(other, name="other-"))
        proxy = start_proxy(routes, args=["--set", f"warm={MESSAGES}:{CHAT}/qwen3:8b"])
        ready = wait_until(lambda: wanted.connections, "a connection")[0]
        wait_until((proxy.home / "data" / "crosswire" / "store.sqlite3").exists, "the store to open")
        assert wanted.requests == []
        assert ask(proxy, MESSAGES, f"{CHAT}/qwen3:8b").error is None
        assert wanted.requests[0].connection is ready
        assert other.connections == []
