# ruff: noqa: F401, F811 (imported fixtures)
from asyncio import run
from copy import deepcopy

import pytest
from openai.types.responses import ResponseItemList

from crosswire.addon.store.state import State
from crosswire.translation.codecs.openai_responses.stored import STORED_HISTORY
from tests.addon.stores import failure_of, history_of, location, opened, pass_days, raw_bytes
from tests.redis_server import redis_url


@pytest.fixture
def state(opened, location):
    return State(opened(location))


def user(text):
    return {"type": "message", "role": "user", "content": text}


def answer(name, text="Hello"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{name}", "role": "assistant", "status": "completed", "content": content}


def reference(name):
    return {"type": "item_reference", "id": f"msg_{name}"}


def turn(state, name, given="Hi", after=None, issuer=None, text="Hello"):
    payload = {"input": given, "instructions": "Be brief.", "previous_response_id": after and f"resp_{after}"}
    response = {"id": f"resp_{name}", "instructions": "Be brief.", "tools": [], "output": [answer(name, text)]}
    run(history_of(state).remember(payload, response, issuer))
    return response


def following(state, name, issuer=None, scope="me"):
    return history_of(state, scope).expand({"previous_response_id": f"resp_{name}"}, issuer)


def test_a_previous_response_becomes_its_whole_history_without_instructions(state):
    turn(state, "a", "One")
    turn(state, "b", [user("Two")], after="a")
    turn(state, "branch", "Elsewhere", after="a")
    payload = {"model": "m", "previous_response_id": "resp_b", "input": [user("Three")]}
    sent = deepcopy(payload)
    history = [user("One"), answer("a"), user("Two"), answer("b"), user("Three")]
    assert run(history_of(state).expand(payload, None)) == {"model": "m", "input": history}
    assert payload == sent


@pytest.mark.parametrize("shape", [{"type": "item_reference"}, {"type": None}, {}])
def test_each_form_of_item_reference_becomes_the_item(state, shape):
    turn(state, "a")
    assert run(history_of(state).expand({"input": [{"id": "msg_a", **shape}]}, None)) == {"input": [answer("a")]}


@pytest.mark.parametrize(
    "payload",
    [
        {},
        {"input": "Hi", "previous_response_id": None},
        {"input": 3, "previous_response_id": ["resp_a"]},
        {"input": [None, 1, [], {}, {"id": 4}, {"type": []}, {"type": "item_reference"}, {"id": "a", "role": "user"}]},
    ],
)
def test_a_request_that_refers_to_nothing_needs_no_store(opened, tmp_path, payload):
    assert not STORED_HISTORY.refers_to_state(payload)
    assert run(history_of(State(opened(str(tmp_path)))).expand(payload, None)) is payload


def test_history_cannot_go_before_an_input_of_the_wrong_type(state):
    turn(state, "a")
    failure = failure_of(history_of(state).expand({"previous_response_id": "resp_a", "input": {"a": 1}}, None))
    assert (failure.status, failure.param) == (400, "input")


def test_another_caller_sees_nothing_and_is_told_which_id(state):
    response = turn(state, "a")
    failure = failure_of(following(state, "a", scope="you"))
    assert (failure.status, failure.code, failure.param) == (400, "previous_response_not_found", "previous_response_id")
    assert "resp_a" in failure.message
    for name, operation in [
        ("msg_a", history_of(state, "you").expand({"input": [reference("a")]}, None)),
        ("resp_a", history_of(state, "you").retrieve("resp_a")),
        ("resp_a", history_of(state, "you").delete("resp_a")),
        ("resp_a", history_of(state, "you").input_items("resp_a", {})),
    ]:
        failure = failure_of(operation)
        assert failure.status == 404 and name in failure.message
    assert run(history_of(state).retrieve("resp_a")) == response


def test_a_native_provider_is_left_its_own_ids_and_unknown_ones(state):
    turn(state, "own", issuer="openai")
    turn(state, "ours")
    for name in ("own", "unknown"):
        assert run(following(state, name, "openai")) == {"previous_response_id": f"resp_{name}"}
    assert run(following(state, "ours", "openai")) == {"input": [user("Hi"), answer("ours")]}
    assert run(following(state, "own", "azure")) == {"input": [user("Hi"), answer("own")]}
    expanded = run(history_of(state).expand({"input": [reference("own"), reference("ours"), reference("x")]}, "openai"))
    assert expanded["input"] == [reference("own"), answer("ours"), reference("x")]


def test_history_that_only_one_provider_holds_cannot_move_to_another(state):
    turn(state, "b", after="unknown", issuer="openai")
    turn(state, "c", after="b", issuer="openai")
    turn(state, "d", [reference("unknown")], issuer="openai")
    assert run(following(state, "c", "openai")) == {"previous_response_id": "resp_c"}
    assert failure_of(following(state, "c")).code == "previous_response_not_found"
    assert failure_of(following(state, "c", "azure")).code == "previous_response_not_found"
    assert "msg_unknown" in failure_of(following(state, "d")).message


@pytest.mark.parametrize(("payload", "status"), [({"conversation": "conv_1"}, "completed"), ({}, "queued")])
def test_a_conversation_or_background_response_continues_only_at_its_provider(state, payload, status):
    run(
        history_of(state).remember(
            {"input": "Hi", **payload}, {"id": "resp_a", "status": status, "output": []}, "openai"
        )
    )
    assert run(following(state, "a", "openai")) == {"previous_response_id": "resp_a"}
    assert failure_of(following(state, "a")).code == "previous_response_not_found"


def test_a_provider_that_repeats_an_id_breaks_the_chain_aloud(state):
    turn(state, "same", "One")
    turn(state, "same", "Two", after="same")
    assert failure_of(following(state, "same")).code == "previous_response_not_found"


def test_deleting_a_link_breaks_the_chain_aloud(state):
    turn(state, "a")
    response = turn(state, "b", after="a")
    assert run(history_of(state).delete("resp_a")) == {"id": "resp_a", "object": "response", "deleted": True}
    assert "resp_b" in failure_of(following(state, "b")).message
    assert failure_of(history_of(state).input_items("resp_b", {})).status == 404
    assert failure_of(history_of(state).delete("resp_a")).status == 404
    assert failure_of(history_of(state).expand({"input": [reference("a")]}, None)).status == 404
    assert run(history_of(state).retrieve("resp_b")) == response


def test_deleted_text_leaves_the_store_once_no_other_response_holds_it(state, location):
    shared = [user(f"shared secret {number}") for number in range(40)]
    turn(state, "a", [*shared, user("private secret " * 1000)], text="private reply")
    turn(state, "b", shared)
    assert b"private" in raw_bytes(location)
    run(history_of(state).delete("resp_a"))
    assert b"private" not in raw_bytes(location)
    assert run(following(state, "b"))["input"] == [*shared, answer("b")]
    run(history_of(state).delete("resp_b"))
    assert b"secret" not in raw_bytes(location)


@pytest.mark.parametrize("style", ["previous_response_id", "references", "in full", "in full, first item changing"])
def test_200_turns_take_space_in_proportion_to_their_text(opened, location, style):
    store = opened(location)
    state, history, sent = State(store), [], []
    for number in range(200):
        question, text = user(f"{number:q>1000}"), f"{number:a>1000}"
        if style.endswith("changing") and number:
            history[0] = sent[0] = user(f"The time is {number}.")
        if style == "previous_response_id":
            turn(state, str(number), [question], after=str(number - 1) if number else None, text=text)
        else:
            turn(state, str(number), [*sent, question], text=text)
        history += [question, answer(number, text)]
        sent += [question, reference(number) if style == "references" else history[-1]]
    assert run(following(state, "199"))["input"] == history
    run(store.close())
    assert len(raw_bytes(location)) < 4 * 200 * 2000


def test_a_chain_in_use_outlives_the_age_limit_and_an_unused_one_does_not(state, location, pass_days):
    first = turn(state, "a")
    turn(state, "b", after="a")
    turn(state, "idle")
    pass_days(20)
    run(following(state, "b"))
    pass_days(20)
    assert failure_of(following(state, "idle")).code == "previous_response_not_found"
    turn(state, "c", after="b")
    assert len(run(following(state, "c"))["input"]) == 6
    assert run(history_of(state).retrieve("resp_a")) == first


@pytest.mark.parametrize("issuer", [None, "openai"])
def test_a_full_store_evicts_unused_responses_before_the_old_links_of_a_chain_in_use(opened, location, issuer):
    state = State(opened(location, max_bytes=100_000))
    turn(state, "0", issuer=issuer)
    for number in range(1, 25):
        turn(state, f"idle{number}", f"{number:x>10000}")
        run(following(state, number - 1, issuer))
        turn(state, str(number), after=str(number - 1), issuer=issuer)
    assert len(run(following(state, "24"))["input"]) == 50
    assert failure_of(history_of(state).retrieve("resp_idle1")).status == 404


def test_an_exchange_larger_than_the_store_is_not_called_stored_and_evicts_nothing(opened, location):
    state = State(opened(location, max_bytes=10_000))
    response = turn(state, "a")
    assert run(history_of(state).remember({"input": "x" * 10_000}, {"id": "resp_b"}, None)) is False
    assert run(history_of(state).retrieve("resp_a")) == response


def test_input_items_have_the_shapes_that_the_openai_sdk_expects(state):
    given = [
        {"role": "developer", "content": "Rules"},
        {"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AA=="}]},
        {"role": "assistant", "content": "Looking"},
        {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "A cat"},
        reference("a"),
    ]
    turn(state, "a")
    turn(state, "b", given, after="a")
    page = ResponseItemList.model_validate(run(history_of(state).input_items("resp_b", {"order": "asc"})))
    assert [page.data[index].content[0].text for index in (0, 1, 2, 4, 7)] == [
        "Hi",
        "Hello",
        "Rules",
        "Looking",
        "Hello",
    ]
    assert len({item.id for item in page.data}) == 8


def test_input_items_come_newest_first_in_pages_even_when_they_repeat(state):
    texts = [str(number % 7) for number in range(45)]
    turn(state, "a", [user(text) for text in texts])
    pages = [run(history_of(state).input_items("resp_a", {}))]
    while pages[-1]["has_more"] and len(pages) < 5:
        pages.append(run(history_of(state).input_items("resp_a", {"after": pages[-1]["last_id"]})))
    assert [len(page["data"]) for page in pages] == [20, 20, 5]
    assert [item["content"][0]["text"] for page in pages for item in page["data"]] == texts[::-1]


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [("limit", "0", 400), ("limit", "101", 400), ("limit", "²", 400), ("order", "up", 400), ("after", "msg_x", 404)],
)
def test_a_bad_listing_query_names_its_parameter(state, name, value, status):
    turn(state, "a")
    failure = failure_of(history_of(state).input_items("resp_a", {name: value}))
    assert (failure.status, failure.param) == (status, name)


def test_kept_reasoning_is_recalled_by_call_id_for_its_own_caller_and_the_last_write_wins(state):
    run(state.save_reasoning("me", {"call_1": "old", "call_2": "签名", "call_3": ""}))
    run(state.save_reasoning("me", {"call_1": "new"}))
    ids = [f"call_{number}" for number in range(10_000)]
    assert run(state.recall_reasoning("me", ids)).reasoning == {"call_1": "new", "call_2": "签名", "call_3": ""}
    assert run(state.recall_reasoning("you", ids)).reasoning == {}


def test_a_chain_of_many_small_values_is_refused_before_it_is_parsed(state, monkeypatch):
    monkeypatch.setattr("crosswire.addon.store.responses.MAX_VALUES", 1500)
    turn(state, "a", [{"padding": [1] * 1000}])
    assert len(run(following(state, "a"))["input"]) == 2
    turn(state, "b", [{"padding": [1] * 1000}], after="a")
    assert failure_of(following(state, "b")).status == 413
