"""A store that is locked or down, a provider key that is shared, and history that expands past the limit."""

import sqlite3
from contextlib import closing

import openai
import pytest

from tests.e2e.test_state import MODEL, sdk, signed_steps, standard_tool_loop, texts, think_and_call
from tests.redis_server import free_port, running_redis
from tests.support import transcript
from tests.support.protocols import MESSAGES, RESPONSES
from tests.support.proxy import routes_to, wait_until
from tests.support.replies import Answer

MINE = "access-key-one"
THEIRS = "access-key-two"
HOLDER = f"{RESPONSES}/m"


@pytest.fixture(scope="module")
def routes(provider):
    routes = routes_to(provider) | {"access_keys": [MINE, THEIRS]}
    routes["providers"][RESPONSES]["dialect"] = "full"
    return routes


@pytest.fixture(scope="module")
def running(start_proxy, routes):
    return start_proxy(routes)


@pytest.fixture
def proxy(running, routes, provider, monkeypatch):
    monkeypatch.setattr(provider, "rules", None)  # Like a provider that holds state, it takes any id.
    running.write_routes(routes)
    return running


def test_with_redis_down_turns_go_on_from_memory_and_are_written_later(proxy, provider, routes, tmp_path):
    port = free_port()
    proxy.write_routes(routes | {"store": f"redis://127.0.0.1:{port}"})
    proxy.restart()
    responses = sdk(proxy).responses
    first = responses.create(model=MODEL, input="One")
    second = list(responses.create(model=MODEL, input="Two", previous_response_id=first.id, stream=True))[-1].response
    assert (first.store, second.store) == (False, False)
    assert texts(provider.requests[1]) == ["One", first.output_text, "Two"]

    provider.script = think_and_call
    standard_tool_loop([sdk(proxy)] * 3, MODEL, stream=False)
    assert transcript.reasoning(MESSAGES, provider.requests[-1].body) == signed_steps(provider)

    provider.reset()
    with running_redis(tmp_path, port=port):
        assert responses.create(model=MODEL, input="Back").store is True
        proxy.restart()
        responses.create(model=MODEL, input="Three", previous_response_id=second.id)
    assert texts(provider.requests[-1]) == ["One", first.output_text, "Two", second.output_text, "Three"]
    proxy.write_routes(routes)
    proxy.restart()


def test_a_locked_file_is_still_read_and_takes_the_reply_once_it_is_free(proxy, provider):
    responses = sdk(proxy).responses
    first = responses.create(model=MODEL, input="One")
    with closing(sqlite3.connect(proxy.home / "data/crosswire/store.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        second = responses.create(model=MODEL, input="While locked", previous_response_id=first.id)
        assert second.store is False
        responses.create(model=MODEL, input="Three", previous_response_id=second.id)
        assert texts(provider.requests[-1])[::2] == ["One", "While locked", "Three"]
        other.rollback()
        query = "SELECT 1 FROM records WHERE instr(value, CAST('While locked' AS BLOB))"
        wait_until(lambda: other.execute(query).fetchall(), "the reply to be written")


def test_under_a_shared_key_an_id_is_served_to_its_owner_only(proxy, provider):
    provider.script = lambda request: Answer("Private.")
    mine = sdk(proxy, MINE).responses
    theirs = sdk(proxy, THEIRS).responses
    made = mine.create(model=HOLDER, input="One")
    item = made.output[0].to_dict()
    by_reference = [{"type": "item_reference", "id": item["id"]}]
    for asked in ({"previous_response_id": made.id}, {"conversation": "conv_1"}, {"input": by_reference}):
        mine.create(model=HOLDER, **{"input": "Two"} | asked)
        assert asked.items() <= provider.requests[-1].body.items()
        with pytest.raises((openai.BadRequestError, openai.NotFoundError), match="not found"):
            theirs.create(model=HOLDER, **{"input": "Two"} | asked)
    assert len(provider.requests) == 4

    for client, is_sent in ((mine, True), (theirs, False)):
        client.create(model=HOLDER, input=[item, {"role": "user", "content": "Two"}])
        assert (item["id"].encode() in provider.requests[-1].content) == is_sent

    mine.delete(made.id)
    for client in (mine, theirs):
        with pytest.raises(openai.BadRequestError, match="not found"):
            client.create(model=HOLDER, input="Two", previous_response_id=made.id)


def test_references_that_expand_past_the_limit_are_refused(proxy, provider):
    provider.script = lambda request: Answer("x" * 200_000)
    responses = sdk(proxy).responses
    made = responses.create(model=MODEL, input="One")
    with pytest.raises(openai.APIStatusError, match="64 MiB") as raised:
        responses.create(model=MODEL, input=[{"type": "item_reference", "id": made.output[0].id}] * 1500)
    assert raised.value.status_code == 413
    assert len(provider.requests) == 1
