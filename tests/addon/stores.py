"""Fixtures that run a test on both backends."""

import time
from asyncio import run
from pathlib import Path

import pytest
import redis

from crosswire.addon.store import open_store
from crosswire.translation.codecs.openai_responses.stored import STORED_HISTORY
from crosswire.translation.failure import Failure


@pytest.fixture(params=["sqlite", "redis"])
def location(request, tmp_path):
    return request.getfixturevalue("redis_url") if request.param == "redis" else str(tmp_path / "data/store.sqlite3")


@pytest.fixture
def opened():
    stores = []

    def open_one(location, days=30, max_bytes=2**30):
        stores.append(open_store(location, days, max_bytes))
        return stores[-1]

    yield open_one
    for store in stores:
        run(store.close())


@pytest.fixture
def pass_days(monkeypatch):
    def advance(days):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + days * 86_400)

    return advance


def history_of(state, scope="me"):
    return state.history(scope, STORED_HISTORY)


def failure_of(operation):
    with pytest.raises(Failure) as caught:
        run(operation)
    return caught.value


def raw_bytes(location):
    """All that the backend holds, read without Crosswire."""
    if not location.startswith("redis"):
        return b"".join(file.read_bytes() for file in Path(location).parent.iterdir())
    with redis.Redis.from_url(location) as client:
        client.config_set("rdbcompression", "no")
        return b"".join(client.dump(key) for key in sorted(client.keys()))
