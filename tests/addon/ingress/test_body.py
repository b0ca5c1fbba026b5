import gzip
import json
import random

import pytest

from crosswire.addon.ingress import body
from crosswire.addon.ingress.budget import Budget, Share
from crosswire.addon.ingress.request import Incoming
from crosswire.translation import Failure


def read(content, budget=None, headers=()):
    share = Share(budget or Budget())
    request = Incoming("POST", "http", "a", 80, "/", list(headers), True, True, "", body=content, share=share)
    return body.read_payload(request), share


def count(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count, children))


def random_value(chance, depth):
    def text():
        return "".join(chance.choices('",[{\\a\n', k=chance.randrange(12)))

    if not depth:
        return chance.choice([text(), 1, None])
    children = [random_value(chance, chance.randrange(depth)) for _ in range(chance.randint(1, 5))]
    return children if chance.random() < 0.5 else {text(): child for child in children}


@pytest.mark.parametrize("seed", range(30))
def test_values_are_counted_exactly_whatever_their_strings_hold(monkeypatch, seed):
    payload = {"model": "m", "x": random_value(random.Random(seed), 4)}
    content = json.dumps(payload).encode()
    inside = count(payload) - 1
    monkeypatch.setattr(body, "MAX_JSON_VALUES", inside)
    assert read(content)[0] == payload
    monkeypatch.setattr(body, "MAX_JSON_VALUES", inside - 1)
    with pytest.raises(Failure, match="JSON values"):
        read(content)


def test_a_body_counts_against_the_budget_as_decompressed_until_it_is_released():
    budget = Budget(3 << 20)
    packed = gzip.compress(json.dumps({"model": "m", "x": "a" * (2 << 20)}).encode())
    headers = [(b"content-encoding", b"gzip")]
    _, share = read(packed, budget, headers)
    with pytest.raises(Failure) as refused:
        read(packed, budget, headers)
    assert (refused.value.status, refused.value.retry_after) == (503, 1)
    share.release()
    assert budget.used == 0


def test_small_bodies_of_many_values_fill_the_budget_and_usual_ones_do_not():
    budget = Budget(16 << 20)
    for _ in range(100):
        read(json.dumps({"model": "m", "x": "a" * 100_000}).encode(), budget)
    with pytest.raises(Failure, match="overloaded"):
        for _ in range(10):
            read(json.dumps({"model": "m", "x": [{}] * 25_000}).encode(), budget)
