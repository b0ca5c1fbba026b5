# ruff: noqa: F401, F811 (imported fixtures)
import asyncio
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from asyncio import run
from contextlib import closing
from pathlib import Path

import pytest
import redis

from crosswire.addon.store import data_folder
from crosswire.addon.store.backend import RECORD_OVERHEAD
from crosswire.addon.store.state import State
from crosswire.addon.telemetry.ledger import Ledger
from crosswire.addon.telemetry.report import report_of
from tests.addon.stores import failure_of, history_of, location, opened, pass_days, raw_bytes
from tests.redis_server import free_port, redis_url, running_redis

WRITE_AND_DIE = """
import asyncio, os, sys
from crosswire.addon.store import open_store
store = open_store(sys.argv[1], 30, 2**30)
for number in range(50):
    asyncio.run(store.run(lambda backend: backend.put({f"{sys.argv[2]}{number}": b"kept"})))
os.kill(os.getpid(), 9)
"""


def put(store, **records):
    return store.run(lambda backend: backend.put(records))


def get(store, *keys):
    return store.run(lambda backend: backend.get(keys))


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_processes_share_a_new_store_and_their_writes_survive_kill_9(opened, location):
    writers = [subprocess.Popen([sys.executable, "-c", WRITE_AND_DIE, location, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [-signal.SIGKILL] * 3
    keys = [f"{name}{number}" for name in "abc" for number in range(50)]
    assert run(get(opened(location), *keys)) == dict.fromkeys(keys, b"kept")


def test_the_byte_limit_follows_overwrites_and_deletions_exactly(opened, location):
    store = opened(location, max_bytes=3 * (100 + RECORD_OVERHEAD))
    for key, size in [("a", 300), ("a", 100), ("gone", 100), ("b", 100)]:
        run(put(store, **{key: b"x" * size}))
    run(store.run(lambda backend: backend.delete("gone", [])))
    run(put(store, c=b"x" * 100))
    assert run(get(store, "a"))
    run(put(store, d=b"x"))
    assert run(get(store, *"abcd")).keys() == set("acd")


def test_reading_rewrites_only_the_records_that_have_aged(opened, tmp_path, pass_days):
    path = tmp_path / "store"
    store = opened(str(path))
    run(put(store, oldest=b"", old=b""))
    pass_days(1)
    run(put(store, new=b""))

    def times():
        with closing(sqlite3.connect(path)) as db:
            return dict(db.execute("SELECT key, used FROM records"))

    before = times()
    run(get(store, "old", "new"))
    assert {key for key, used in times().items() if used != before[key]} == {"old"}


def test_a_second_deletion_does_not_release_what_another_holds(opened, location):
    store = opened(location)
    run(put(store, first=b"", shared=b"text"))
    run(put(store, second=b"", shared=b"text"))
    for _ in range(2):
        run(store.run(lambda backend: backend.delete("first", ["shared"])))
    assert run(get(store, "shared")) == {"shared": b"text"}


def test_expired_text_is_removed_by_the_next_write(opened, location, pass_days):
    store = opened(location)
    run(put(store, old=b"old secret"))
    pass_days(31)
    run(store.run(lambda backend: backend.append_log([b"row"])))
    run(store.close())
    assert b"old secret" not in raw_bytes(location)


def test_a_version_1_store_still_opens(opened, location):
    """Never regenerate the fixture: it stands for the stores that users have."""
    script = Path(__file__).with_name("version_1.sql").read_text()
    if location.startswith("redis"):
        with closing(sqlite3.connect(":memory:")) as db, redis.Redis.from_url(location) as client:
            db.executescript(script)
            for key, used, holders, size, value in db.execute("SELECT * FROM records"):
                client.hset("{crosswire}:values", key, value)
                client.hset("{crosswire}:holders", key, holders)
                client.zadd("{crosswire}:used", {key: used})
                client.incrby("{crosswire}:total", size)
            client.rpush("{crosswire}:log", *(value for (value,) in db.execute("SELECT value FROM log")))
            client.set("{crosswire}:version", 1)
    else:
        Path(location).parent.mkdir()
        execute(location, script)
    store = opened(location, days=36_500)
    state = State(store)
    items = run(history_of(state).expand({"previous_response_id": "resp_2", "input": [{"id": "msg_1"}]}, None))["input"]
    assert [item["content"] for item in items] == ["One", *["Again"] * 16, "Reply 1", "Two", "Reply 2", "Reply 1"]
    assert run(history_of(state).expand({"previous_response_id": "resp_2"}, "openai")) == {
        "previous_response_id": "resp_2"
    }
    assert run(history_of(state).retrieve("resp_1"))["instructions"] == "Be brief."
    assert run(state.recall_reasoning("me", ["call_1"])).reasoning == {"call_1": "signed"}
    by = ["model", "provider"]
    [row] = report_of(run(Ledger(store).totals(None, by)), by)
    assert (row.model, row.provider, row.failures) == ("qwen", "local", 0)
    tokens = (row.input_tokens, row.cached_tokens, row.cache_write_tokens, row.output_tokens, row.reasoning_tokens)
    assert tokens == (100, 40, 30, 20, 10)
    run(history_of(state).remember({"previous_response_id": "resp_2"}, {"id": "resp_3"}, None))
    assert run(history_of(state).expand({"previous_response_id": "resp_3"}, None))["input"] == items[:-1]


def test_a_newer_store_is_refused_and_left_untouched(opened, location):
    if location.startswith("redis"):
        with redis.Redis.from_url(location) as client:
            client.set("{crosswire}:version", 99)
    else:
        Path(location).parent.mkdir()
        execute(location, "CREATE TABLE future (a); PRAGMA user_version = 99")
    before = raw_bytes(location)
    assert run(put(opened(location), a=b"")) is False
    failure = failure_of(get(opened(location), "a"))
    assert failure.status == 503 and "schema version 99" in failure.message
    assert raw_bytes(location) == before


def test_a_file_that_is_not_ours_is_refused_and_left_untouched(opened, tmp_path):
    execute(tmp_path / "other.db", "CREATE TABLE theirs (a)")
    (tmp_path / "notes.txt").write_text("Some notes. " * 100)
    for name, cause in [("other.db", "another program's"), ("notes.txt", "not a database")]:
        before = (tmp_path / name).read_bytes()
        assert run(put(opened(str(tmp_path / name)), a=b"")) is False
        message = failure_of(get(opened(str(tmp_path / name)), "a")).message
        assert name in message and cause in message
        assert (tmp_path / name).read_bytes() == before


def test_the_default_store_is_made_on_first_use_for_its_owner_alone(opened, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    store, folder = opened(None), tmp_path / "crosswire"
    assert not folder.exists()
    run(put(store, a=b""))
    modes = {file.name: file.stat().st_mode & 0o777 for file in [folder, *folder.iterdir()]}
    assert modes == {"crosswire": 0o700} | {f"store.sqlite3{end}": 0o600 for end in ("", "-wal", "-shm")}


@pytest.mark.parametrize(
    ("platform", "base"), [("linux", ".local/share"), ("darwin", "Library/Application Support"), ("win32", "Local")]
)
def test_the_data_folder_is_the_usual_one_for_the_platform(monkeypatch, tmp_path, platform, base):
    for name, value in {"HOME": tmp_path, "LOCALAPPDATA": tmp_path / "Local", "XDG_DATA_HOME": "relative"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(sys, "platform", platform)
    assert data_folder() == tmp_path / base / "crosswire"


def test_a_locked_file_does_not_block_the_event_loop(opened, tmp_path):
    store = opened(str(tmp_path / "store"))

    async def scenario():
        await put(store, a=b"old")
        with closing(sqlite3.connect(tmp_path / "store")) as other:
            other.execute("BEGIN IMMEDIATE")
            write = asyncio.create_task(put(store, a=b"new"))
            await asyncio.sleep(0.05)
            assert not write.done()
        await write
        return await get(store, "a")

    assert run(scenario()) == {"a": b"new"}


def test_the_store_recovers_when_redis_comes_back(opened, tmp_path):
    port = free_port()
    store = opened(f" REDIS://:p%2Fw@127.0.0.1:{port} ")
    assert "refused" in failure_of(get(store, "a")).message
    for _ in range(2):
        with running_redis(tmp_path, "--requirepass", "p/w", port=port):
            run(put(store, a=b"1"))
            assert run(get(store, "a")) == {"a": b"1"}


def test_requests_that_wait_behind_a_silent_redis_share_one_time_out(opened, monkeypatch):
    monkeypatch.setattr("crosswire.addon.store.redis.TIMEOUT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = opened(f"redis://127.0.0.1:{silent.getsockname()[1]}")

        async def several():
            return await asyncio.gather(*(get(store, "a") for _ in range(5)), return_exceptions=True)

        assert [(failure.status, "Timeout" in failure.message) for failure in run(several())] == [(503, True)] * 5
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:hunter2@{}", "invalid username-password"),
        ("redis://{}?password=hunter2", "invalid username-password"),
        ("redis://:hunter2/x@{}", "percent-encoded"),
        ("redis://:hunter2#x@{}", "percent-encoded"),
        ("redis://:[hunter2@{}", "percent-encoded"),
        ("redis://{}?hunter2=1", "URL is not valid"),
        ("postgres://me:hunter2@{}", "redis://"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(opened, tmp_path, url, cause):
    with running_redis(tmp_path, "--requirepass", "right") as port:
        message = failure_of(get(opened(url.format(f"127.0.0.1:{port}")), "a")).message
    assert cause in message and "hunter2" not in message


def test_a_missing_redis_package_names_the_extra(opened, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    monkeypatch.delitem(sys.modules, "crosswire.addon.store.redis", raising=False)
    assert "crosswire[redis]" in failure_of(get(opened(f"redis://127.0.0.1:{free_port()}"), "a")).message


def test_new_settings_close_the_old_file_and_start_no_thread(opened, tmp_path):
    store = opened(str(tmp_path / "0"))
    run(put(store, a=b"1"))
    threads = set(threading.enumerate())
    for number in range(1, 4):
        store.reconfigure(str(tmp_path / str(number)), 30, 2**30)
        run(put(store, a=b"1"))
    assert [file.name for file in tmp_path.glob("*-wal")] == ["3-wal"]  # SQLite removes it on closing.
    assert set(threading.enumerate()) <= threads


def test_the_backlog_is_bounded_and_reasoning_that_cannot_be_read_is_a_loss(opened, tmp_path, monkeypatch):
    monkeypatch.setattr("crosswire.addon.store.backlog.MAX_BYTES", 2500)
    state = State(opened(str(tmp_path)))  # A folder, which SQLite cannot open.
    for call_id in "abc":
        run(state.save_reasoning("me", {call_id: "x" * 1000}))
    assert run(state.recall_reasoning("me", "bc")).loss is None
    recalled = run(state.recall_reasoning("me", "abc"))
    assert (set(recalled.reasoning), recalled.loss.path) == ({"b", "c"}, "reasoning")


def test_a_claim_stays_with_its_first_owner(opened, location):
    store = opened(location)
    claims = [run(store.run(lambda database, owner=owner: database.claim("key", owner))) for owner in "aba"]
    assert claims == [True, False, True]


def test_a_redis_that_is_out_of_memory_is_still_read(opened, tmp_path):
    with running_redis(tmp_path) as port, redis.Redis(host="127.0.0.1", port=port) as server:
        store = opened(f"redis://127.0.0.1:{port}")
        assert run(put(store, a=b"1")) is True
        server.config_set("maxmemory", 1)
        assert run(put(store, b=b"2")) is False
        assert run(get(store, "a", "b")) == {"a": b"1", "b": b"2"}
        server.config_set("maxmemory", 0)
        run(store.close())
        assert server.hget("{crosswire}:values", "b") == b"2"
