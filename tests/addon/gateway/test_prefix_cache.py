import asyncio
import gc
import json
import tracemalloc
from dataclasses import replace
from random import Random

import pytest

from crosswire.addon.gateway import prefix_cache
from crosswire.addon.gateway.prefix_cache import PrefixCache, Reuse
from crosswire.addon.store.state import Recalled
from crosswire.protocol import WireError, jsonio
from crosswire.translation import Context, Failure, Loss, Target
from crosswire.translation.registry import WIRES
from crosswire.translation.settled import Settled, dumps_request
from tests.addon.gateway.histories import HISTORIES, MARKER, request
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, RESPONSES

CONTEXT = Context("seed", 1)
THIRD_PARTY = Target(full_dialect=False, prefill=False, rewrite_replies=True)
TARGETS = [
    Target(),
    THIRD_PARTY,
    replace(THIRD_PARTY, images=False, call_ids="nine_alphanumerics", reasoning_echo="always"),
    Target(issuer="other", prompt_caching=False),
]
MINE = '{"role":"user","content":"Mine"}'
SPELLINGS = [{"separators": (",", ":")}, {}, {"indent": 1}, {"sort_keys": True}]


@pytest.fixture(autouse=True)
def small_requests_count(monkeypatch):
    monkeypatch.setattr(prefix_cache, "MIN_REQUEST_BYTES", 0)


def outcome(cache, client, upstream, text, context=CONTEXT, scope="me"):
    """All that the rest of Crosswire gets from a request, and how many of its provider's items were reused."""
    reuse = Reuse(cache, lambda: scope, WIRES[client])
    try:
        payload = reuse.parse(text)
        exchange = reuse.translate(upstream, payload, context)
    except (Failure, WireError) as error:
        return repr(error), 0
    wire = WIRES[upstream]
    state = exchange._state
    seen = {
        "sent": dumps_request(exchange.request, wire.history_field),
        "sent, written afresh": jsonio.dumps(exchange.request),
        "payload": jsonio.dumps(payload),
        "losses": sorted(exchange.losses),
        "tokens": (wire.estimate_tokens(exchange.request), WIRES[client].estimate_tokens(payload)),
        "for the reply": (state.tools, state.argument_names, state.call_ids, state.stops, state.compact),
        "embedded values": state.embedded_json.count(),
    }
    return seen, sum(type(item) is Settled for item in exchange.request[wire.history_field])


class Session:
    """A conversation that mostly grows, while anything else about it may change."""

    def __init__(self, client, upstream, seed):
        self.random = Random(seed)
        self.histories = HISTORIES[client](self.random)
        self.items = self.histories.opening()
        self.tools = self.histories.tools()
        self.upstream = upstream
        self.context = replace(CONTEXT, target=self.random.choice(TARGETS))
        self.spelling = self.random.choice(SPELLINGS)

    def next_request(self):
        random = self.random
        self.items += self.histories.round()
        if random.random() < 0.3:
            random.choice([self.edit, self.edit, self.change_tools, self.change_route, self.change_recalled])()
        items = self.items[: len(self.items) - random.choice([0, 0, 0, 0, 0, 1, 3, 6])]
        if items and isinstance(items[-1], dict):
            items[-1] = items[-1] | MARKER
        if random.random() < 0.03:
            items.append(random.choice([7, {"role": "nobody"}]))
        payload = request(self.histories, items, self.tools, system=random.choice(["Be brief.", "Be kind."]))
        text = json.dumps(payload, **self.spelling).encode()
        if random.random() < 0.03:
            return text[:-1]
        return text

    def edit(self):
        place = self.random.randrange(len(self.items))
        replacement = self.random.choice([[], self.histories.round(), self.histories.odd_items()[:1]])
        self.items[place : place + self.random.randint(0, 1)] = replacement

    def change_tools(self):
        self.tools = self.histories.tools()

    def change_route(self):
        self.upstream = self.random.choice([self.upstream, *ALL_PROTOCOLS])
        self.context = replace(self.context, target=self.random.choice(TARGETS))

    def change_recalled(self):
        call_ids = WIRES[self.histories.protocol].call_ids(request(self.histories, self.items))
        saved = json.dumps({"call": "", "reasoning": [["Hm", self.histories.sealed()]]})
        self.context = replace(self.context, recalled=dict.fromkeys(self.histories.sometimes(*call_ids), saved))


@pytest.mark.parametrize("upstream", ALL_PROTOCOLS)
@pytest.mark.parametrize("client", ALL_PROTOCOLS)
def test_the_cache_changes_nothing_whatever_changes_between_requests(client, upstream):
    requests_with_reuse = 0
    for seed in range(25):
        session = Session(client, upstream, f"{client} {upstream} {seed}")
        cache = PrefixCache(1 << 24)
        for _ in range(16):
            text = session.next_request()
            cached, reused = outcome(cache, client, session.upstream, text, session.context)
            plain, _ = outcome(PrefixCache(0), client, session.upstream, text, session.context)
            assert cached == plain
            requests_with_reuse += reused > 0
    assert requests_with_reuse > 80


def turns(client, count, *, result="Done", name="one"):
    """The requests of a plain conversation that grows by a round each time."""
    histories = HISTORIES[client](Random(0))
    histories.text = lambda: result
    histories.sometimes = lambda *items: []
    items = [histories.user(name)]
    for number in range(count):
        calls = [(f"call_{number}", "read", {})]
        items = items + histories.said(calls) + histories.answers(calls)
        yield json.dumps(request(histories, items), ensure_ascii=False).encode()


def reused_in_last(cache, texts, client=MESSAGES, upstream=CHAT, **options):
    return [outcome(cache, client, upstream, text, **options)[1] for text in texts][-1]


@pytest.mark.parametrize("upstream", ALL_PROTOCOLS)
@pytest.mark.parametrize("client", ALL_PROTOCOLS)
def test_all_but_the_last_rounds_are_reused(client, upstream):
    assert reused_in_last(PrefixCache(1 << 24), turns(client, 10), client, upstream) >= 15


def test_a_conversation_that_outgrows_the_cache_keeps_its_start():
    cache = PrefixCache(1 << 20)
    texts = list(turns(MESSAGES, 40, result="x" * 9000))
    assert 10 < reused_in_last(cache, texts) < 60
    assert 10 < reused_in_last(PrefixCache(1 << 20), texts[-3:]) < 60


def test_a_request_that_comes_once_is_not_kept():
    cache = PrefixCache(1 << 24)
    for number in range(3):
        *_, text = turns(MESSAGES, 10, result=f"Result {number}")
        outcome(cache, MESSAGES, CHAT, text)
    assert cache.size == 0


def test_one_callers_conversation_is_of_no_use_to_another():
    cache = PrefixCache(1 << 24)
    *earlier, last = turns(MESSAGES, 10)
    reused_in_last(cache, earlier, scope="ann")
    assert reused_in_last(cache, [last], scope="bob") == 0
    assert reused_in_last(cache, [last], scope="ann") > 0


def test_conversations_and_a_fallback_do_not_displace_each_other():
    cache = PrefixCache(1 << 24)
    for pair in zip(turns(MESSAGES, 8, name="one"), turns(MESSAGES, 8, name="two"), strict=True):
        reused = [outcome(cache, MESSAGES, upstream, text)[1] for text in pair for upstream in (CHAT, GEMINI)]
    assert all(reused)


def test_a_fallback_for_which_there_is_no_room_does_not_push_out_the_first_provider():
    cache = PrefixCache(1 << 20)
    for text in turns(MESSAGES, 20, result="x" * 9000):
        reuse = Reuse(cache, lambda: "me", WIRES[MESSAGES])
        payload = reuse.parse(text)
        first, fallback = [reuse.translate(upstream, payload, CONTEXT)._state.prefix for upstream in (CHAT, GEMINI)]
    assert first.length > 10
    assert fallback.length == 0


def test_a_fork_and_its_parent_are_both_reused():
    cache = PrefixCache(1 << 24)
    parent = [json.loads(text) for text in turns(RESPONSES, 14)]
    reused_in_last(cache, map(jsonio.dumps, parent[:8]), RESPONSES)
    for own in parent[8:]:
        items = [*own["input"][:24], {"role": "user", "content": "Now alone."}, *own["input"][24:]]
        fork = own | {"input": items, "prompt_cache_key": "fork"}
        assert all(outcome(cache, RESPONSES, CHAT, jsonio.dumps(each))[1] for each in (fork, own))


def test_a_history_whose_start_changes_on_every_turn_is_seldom_remembered():
    cache = PrefixCache(1 << 24)
    entries_made = 0
    for number, text in enumerate(turns(CHAT, 30)):
        payload = json.loads(text)
        payload["messages"].insert(0, {"role": "system", "content": f"It is {number} o'clock."})
        first_item = Reuse(cache, lambda: "me", WIRES[CHAT]).parse(jsonio.dumps(payload))["messages"][0]
        entries_made += type(first_item) is Settled
    assert entries_made == 1


def test_the_renamed_arguments_of_a_tool_count_against_the_cap():
    schema = {"type": "object", "properties": {f"${'x' * 1000}{number}": {} for number in range(100)}}
    tools = [{"type": "function", "function": {"name": "read", "parameters": schema}}]
    cache = PrefixCache(1 << 24)
    texts = [jsonio.dumps(json.loads(text) | {"tools": tools}) for text in turns(CHAT, 6)]
    assert reused_in_last(cache, texts, CHAT, MESSAGES)
    assert cache.size > 100_000


@pytest.mark.parametrize(
    "wrap",
    [
        lambda items: f'{{"model":"m","other":{{"messages":[{items}]}},"messages":[{MINE}]}}',
        lambda items: f'{{"model":"m","messages":[{items}],"messages":[{MINE}]}}',
        lambda items: f'{{"model":"m","other":{{"messages":[{items}]}},"messages":[{items.replace("Done", "Mine")}]}}',
    ],
)
def test_known_bytes_outside_the_history_are_not_taken_for_it(wrap):
    cache = PrefixCache(1 << 24)
    plain = list(turns(CHAT, 8))
    wrapped = [wrap(json.dumps(json.loads(text)["messages"])[1:-1]).encode() for text in plain]
    for text in [*wrapped, *plain, *wrapped]:
        assert outcome(cache, CHAT, MESSAGES, text)[0] == outcome(PrefixCache(0), CHAT, MESSAGES, text)[0]


class Store:
    """Has reasoning for every other call."""

    def __init__(self):
        self.is_down = False

    async def read(self, call_ids):
        self.asked = call_ids
        if self.is_down:
            return Recalled({}, Loss("reasoning", "down"))
        return Recalled({call_id: f"for {call_id}" for call_id in call_ids if int(call_id[5:]) % 2})

    def recall(self, cache, text):
        reuse = Reuse(cache, lambda: "me", WIRES[CHAT])
        return asyncio.run(reuse.recall(reuse.parse(text), self.read))


def test_saved_reasoning_is_whole_though_the_store_is_asked_only_about_new_calls(monkeypatch):
    cache = PrefixCache(1 << 24)
    store = Store()
    *texts, last = turns(CHAT, 16)
    for number, text in enumerate(texts):
        store.is_down = number in (3, 4, 8)
        recalled = store.recall(cache, text)
        assert bool(recalled.loss) == store.is_down
        assert store.is_down or recalled == Store().recall(PrefixCache(0), text)
    assert store.asked == ["call_12", "call_13", "call_14"]

    monkeypatch.setattr(prefix_cache, "RECALL_SECONDS", 0)
    store.recall(cache, last)
    assert len(store.asked) == 16


def test_an_idle_conversation_is_forgotten(monkeypatch):
    cache = PrefixCache(1 << 24)
    reused_in_last(cache, turns(MESSAGES, 6))
    cache.trim()
    assert cache.size > 0
    monkeypatch.setattr(prefix_cache, "IDLE_SECONDS", 0)
    cache.trim()
    assert cache.size == 0


@pytest.mark.parametrize("result", ["Ok", "x" * 9000, "🙂" + "x" * 9000, "[{}]," * 30], ids=len)
@pytest.mark.parametrize(
    ("client", "upstream"), [(MESSAGES, CHAT), (CHAT, MESSAGES), (GEMINI, RESPONSES), (RESPONSES, RESPONSES)]
)
def test_the_memory_that_is_really_held_stays_under_the_cap(client, upstream, result):
    cap = 1 << 20
    reused_in_last(PrefixCache(cap), turns(client, 5, result=result), client, upstream)  # Builds the validators.
    texts = [text for name in range(12) for text in list(turns(client, 16, result=result, name=str(name)))[4::4]]
    cache = PrefixCache(cap)
    tracemalloc.start()
    try:
        reused_in_last(cache, texts, client, upstream)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0 < held <= cache.size <= cap
