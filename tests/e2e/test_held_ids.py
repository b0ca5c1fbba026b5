"""What a provider holds for one access key is not served to another."""

import re
from secrets import token_hex

import httpx2
import pytest

from tests.support.protocols import MESSAGES, PATHS, RESPONSES, question
from tests.support.provider import Provider
from tests.support.proxy import routes_to

MINE, THEIRS = "my-access-key-0123456789", "their-access-key-0123456789"


@pytest.fixture(scope="module")
def vendor():
    with Provider(rules=None) as running:
        yield running


@pytest.fixture(scope="module")
def post(start_proxy, vendor):
    proxy = start_proxy(routes_to(vendor, {"dialect": "full"}) | {"access_keys": [MINE, THEIRS]})

    def post(key, protocol, fields):
        body = question(protocol, f"{protocol}/m") | fields
        return httpx2.post(proxy.url + PATHS[protocol], json=body, headers={"x-api-key": key}, trust_env=False)

    return post


@pytest.mark.parametrize("stream", [False, True])
def test_a_thread_goes_on_only_for_the_caller_who_got_its_message(post, vendor, stream):
    first = post(MINE, MESSAGES, {"thread": {"type": "create"}, "stream": stream})
    message_id = re.search(r'"id": ?"([^"]+)"', first.text)[1]
    go_on = {"thread": {"type": "continue", "previous_message_id": message_id}}
    vendor.reset()
    assert post(THEIRS, MESSAGES, go_on).status_code == 404
    assert not vendor.requests
    assert post(MINE, MESSAGES, go_on).status_code == 200


@pytest.mark.parametrize(
    ("protocol", "naming"),
    [
        (MESSAGES, lambda name: {"container": name}),
        (MESSAGES, lambda name: {"container": {"id": name}}),
        (RESPONSES, lambda name: {"tools": [{"type": "code_interpreter", "container": name}]}),
        (RESPONSES, lambda name: {"tools": [{"type": "shell", "environment": {"container_id": name}}]}),
    ],
)
def test_a_container_belongs_to_the_first_caller_who_names_it(post, protocol, naming):
    fields = naming(token_hex())
    assert [post(key, protocol, fields).status_code for key in (MINE, THEIRS, MINE)] == [200, 404, 200]
