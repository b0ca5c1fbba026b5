# ruff: noqa: F401, F811 (imported fixtures)
import asyncio
import sqlite3
from asyncio import run
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import redis

from crosswire.addon import telemetry
from crosswire.addon.telemetry.ledger import Ledger
from crosswire.addon.telemetry.prices import Price
from crosswire.addon.telemetry.report import report_of
from crosswire.addon.telemetry.usage import cost
from tests.addon.stores import location, opened
from tests.addon.telemetry.test_usage import CLAUDE, LOCAL, reported
from tests.redis_server import redis_url

FIRST_RELEASE = Path(__file__).parents[2] / "e2e/first_release/store.sql"


def test_cache_writes_for_an_hour_have_their_own_rate():
    expected = 300 * 3 + 600 * 0.3 + 40 * 3.75 + 60 * 6 + 50 * 15
    assert cost(replace(CLAUDE, hour_cache_write_tokens=60)) == pytest.approx(expected / 1e6)


@pytest.mark.parametrize(
    ("price", "millionths"),
    [
        (Price(input=2, cached_input=0.5, output=10), 300 * 2 + 600 * 0.5 + 40 * 2.5 + 60 * 4 + 50 * 10),
        (Price(input=2, cache_write=3, output=10), 900 * 2 + 40 * 3 + 60 * 4 + 50 * 10),
        (Price(input=0, output=0), 0),
    ],
)
def test_the_users_price_comes_before_the_list(opened, location, price, millionths):
    outcome = replace(CLAUDE, hour_cache_write_tokens=60, price=price)
    [row] = run(reported(opened(location), [outcome]))
    assert row.cost == cost(outcome) == pytest.approx(millionths / 1e6)


def test_a_report_groups_by_key_role_and_session(opened, location):
    store = opened(location)
    names = [("ann", "main", "one"), ("ann", "title", "one"), ("bob", "main", "two\ud800")]
    outcomes = [replace(LOCAL, key=key, role=role, session=session) for key, role, session in names]
    run(reported(store, outcomes))
    expected = {"key": ["ann", "bob"], "role": ["main", "title"], "session": ["one", "two?"]}
    for grouping, (first, second) in expected.items():
        rows = run(reported(store, [], by=[grouping]))
        assert [(getattr(row, grouping), row.requests) for row in rows] == [(first, 2), (second, 1)]


def test_the_first_releases_rows_are_counted_once_beside_new_ones(opened, location):
    script = FIRST_RELEASE.read_text()
    if location.startswith("redis"):
        with closing(sqlite3.connect(":memory:")) as db, redis.Redis.from_url(location) as client:
            db.executescript(script)
            client.rpush("{crosswire}:log", *(value for (value,) in db.execute("SELECT value FROM log")))
            client.set("{crosswire}:version", 1)
    else:
        Path(location).parent.mkdir()
        with closing(sqlite3.connect(location)) as db:
            db.executescript(script)
    for new in (1, 2):
        rows = run(reported(opened(location), [replace(LOCAL, key="ann")], by=["key", "model", "session"]))
        assert [(row.key, row.model, row.requests, row.input_tokens, row.output_tokens) for row in rows] == [
            ("", "m", 2, 200, 40),
            ("ann", "claude-sonnet-4-5", new, 1000 * new, 50 * new),
        ]


def test_processes_that_settle_at_once_count_each_row_once(opened, location, monkeypatch):
    monkeypatch.setattr(telemetry.ledger, "SETTLE_ROWS", 7)

    async def scenario():
        await asyncio.gather(*(reported(opened(location), [CLAUDE] * 50) for _ in range(4)))
        return await reported(opened(location), [])

    [row] = run(scenario())
    assert (row.requests, row.cost) == (200, pytest.approx(200 * cost(CLAUDE)))


def test_a_long_log_is_settled_in_the_background(opened, location, monkeypatch):
    monkeypatch.setattr(telemetry.ledger, "SETTLE_ROWS", 3)
    monkeypatch.setattr(telemetry.ledger, "FLUSH_SECONDS", 0)
    store = opened(location)

    async def scenario():
        ledger = Ledger(store)
        for _ in range(3):
            ledger.record(CLAUDE)
        async with asyncio.timeout(20):
            while not await store.run(lambda database: database.read_totals("spend", "")):
                await asyncio.sleep(0.01)
        return await store.run(lambda database: database.read_log(10))

    assert run(scenario()) == []


def test_a_damaged_or_absurd_row_does_not_hold_up_the_rest(opened, location):
    store = opened(location)
    run(store.run(lambda database: database.append_log([b"row", b"[1]"])))
    [row] = run(reported(store, [replace(CLAUDE, output_tokens=10**19), CLAUDE]))
    assert (row.requests, row.unpriced_requests, row.cost) == (2, 1, pytest.approx(cost(CLAUDE)))


def test_rows_wait_for_a_store_that_is_down(opened, tmp_path):
    path = tmp_path / "store"
    path.mkdir()

    async def scenario():
        ledger = Ledger(opened(str(path)))
        ledger.record(LOCAL)
        await ledger.flush()
        path.rmdir()
        return report_of(await ledger.totals(None, ()), ())

    assert run(scenario())[0].requests == 1
