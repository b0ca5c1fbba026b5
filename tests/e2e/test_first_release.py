"""What the first release wrote still opens. Never regenerate `first_release/`: it stands for users' files."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support import transcript
from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES, question
from tests.support.provider import Provider
from tests.support.proxy import routes_to, wait_until
from tests.support.web import Web

FILES = Path(__file__).with_name("first_release")
REPLIES = json.loads((FILES / "replies.json").read_text())
RESPONSE = REPLIES["response"]
CALLER = {"authorization": "Bearer mine"}


@pytest.fixture(scope="module")
def issuer():
    """Envelopes and call ids are tagged with their provider's address, so it must be the same."""
    with Provider(rules=None, port=urlsplit(REPLIES["provider_url"]).port) as provider:
        yield provider


@pytest.fixture(scope="module")
def proxy(start_proxy, issuer, tmp_path_factory):
    store = tmp_path_factory.mktemp("store") / "store.sqlite3"
    with closing(sqlite3.connect(store)) as db:
        db.executescript((FILES / "store.sql").read_text())
    routes = routes_to(issuer) | {"store": str(store), "store_days": 36_500}
    return start_proxy(routes, program="mitmweb", args=["-r", FILES / "session.flows"])


def next_turns():
    question_item = {"role": "user", "content": "Weather?"}
    result = {"type": "function_call_output", "call_id": RESPONSE["output"][-1]["call_id"], "output": "Mild."}
    [call] = REPLIES["completion"]["choices"][0]["message"]["tool_calls"]
    messages = [
        question_item,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Mild."},
    ]
    return [
        (RESPONSES, {"previous_response_id": RESPONSE["id"], "input": [result]}),
        (RESPONSES, {"input": [question_item, *RESPONSE["output"], result], "store": False}),
        (CHAT, {"messages": messages, "reasoning_effort": "low"}),
    ]


def test_its_flows_open_with_every_view(proxy):
    web = Web(proxy)
    wait_until(lambda: len(web.flows()) >= 2, "the file to be read")
    for flow in web.flows()[:2]:
        assert f"→ {MESSAGES}/m" in flow["comment"]
        for name in ("conversation", "provider conversation"):
            assert "▶ user\n    Weather?" in web.view(flow, "request", name)
            assert "▶ call weather" in web.view(flow, "response", name)
        assert REPLIES["signature"] in web.view(flow, "response", "provider raw")


def test_its_stored_response_is_retrieved_as_it_was_given(proxy):
    assert httpx2.get(f"{proxy.url}{PATHS[RESPONSES]}/{RESPONSE['id']}", headers=CALLER).json() == RESPONSE


@pytest.mark.parametrize(("protocol", "turn"), next_turns(), ids=["stored history", "envelope", "saved reasoning"])
def test_its_conversations_go_on_with_their_signature_and_call_id(proxy, issuer, protocol, turn):
    body = question(protocol, f"{MESSAGES}/m") | turn
    httpx2.post(proxy.url + PATHS[protocol], json=body, headers=CALLER).raise_for_status()
    sent = issuer.requests[-1].body
    assert transcript.reasoning(MESSAGES, sent) == [("Oslo first.", REPLIES["signature"])]
    assert transcript.results(MESSAGES, sent) == {"call_0": "Mild."}
