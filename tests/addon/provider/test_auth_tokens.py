"""The cache of tokens, and the command that prints one."""

import asyncio
import subprocess
import sys
import threading
import time

import pytest

from crosswire.addon.provider.auth import TokenLogin, logins
from crosswire.addon.provider.auth.logins import LoginFailure, Token, TokenCache, command
from crosswire.addon.provider.destination import TokenSource
from tests.support.proxy import wait_until


class Issuer:
    """Stands in for a library. It blocks until the event loop lets it go on, so it cannot be running on that loop."""

    def __init__(self):
        self.calls = 0
        self.lifetime = 3600
        self.is_down = False
        self.may_answer = threading.Event()
        self.may_answer.set()

    def fetch(self, source):
        self.calls += 1
        assert self.may_answer.wait(5)
        if self.is_down:
            raise ValueError("quotes-a-secret")
        return Token(f"issued-{self.calls}", time.time() + self.lifetime)


@pytest.fixture(autouse=True)
def _own_tokens():
    yield
    logins._recent_tokens.clear()


@pytest.fixture
def issuer(monkeypatch):
    issuer = Issuer()
    monkeypatch.setattr(command, "fetch", issuer.fetch)
    return issuer


@pytest.fixture
def cache():
    return TokenCache("p", TokenSource("command"))


def test_waiters_share_one_fetch_even_if_the_first_leaves(issuer, cache):
    async def scenario():
        issuer.may_answer.clear()
        first, *others = [asyncio.create_task(cache.get()) for _ in range(20)]
        await asyncio.sleep(0.01)
        first.cancel()
        issuer.may_answer.set()
        return {token.text for token in await asyncio.gather(*others, cache.get())}

    assert asyncio.run(scenario()) == {"issued-1"}
    assert issuer.calls == 1


@pytest.mark.parametrize(("is_down", "afterwards"), [(False, "issued-2"), (True, "issued-1")])
def test_a_token_near_its_end_is_used_while_it_is_renewed(issuer, cache, monkeypatch, is_down, afterwards):
    monkeypatch.setattr(logins, "_PAUSE_SECONDS", 0)
    issuer.lifetime = 60

    async def scenario():
        await cache.get()
        issuer.is_down = is_down
        issuer.lifetime = 3600
        assert (await cache.get()).text == "issued-1"
        await cache._renewal
        assert issuer.calls == 2
        assert (await cache.get()).text == afterwards

    asyncio.run(scenario())
    assert {"issued-1", afterwards} == set(logins.recent_tokens())


def test_an_expired_token_is_not_used_again(issuer, cache):
    issuer.lifetime = 0
    assert [asyncio.run(cache.get()).text for _ in range(2)] == ["issued-1", "issued-2"]


def test_many_rejections_of_one_token_renew_it_once(issuer, cache):
    async def scenario():
        requests = [TokenLogin(cache, "bearer") for _ in range(5)]
        for login in requests:
            await login.authenticate(None, [], b"")
        for login in requests:
            assert await login.refresh()
            assert await login.authenticate(None, [], b"") == [(b"authorization", b"Bearer issued-2")]

    asyncio.run(scenario())


def test_credentials_in_the_routes_files_headers_need_no_login(issuer, cache):
    own = [(b"authorization", b"Bearer mine")]
    assert asyncio.run(TokenLogin(cache, "api-key").authenticate(None, own, b"")) == own
    assert issuer.calls == 0


def test_a_failure_quotes_nothing_and_is_tried_again_after_a_pause(issuer, cache, caplog):
    issuer.is_down = True
    for _ in range(3):
        with pytest.raises(LoginFailure, match=r"`p`: the login failed with ValueError\. Run") as failure:
            asyncio.run(cache.get())
    assert "quotes-a-secret" not in failure.value.message + caplog.text
    issuer.is_down = False
    cache._next_renewal_at -= 5
    assert asyncio.run(cache.get()).text == "issued-2"


def test_a_login_that_hangs_is_given_up_and_then_goes_on_in_the_background(issuer, cache, monkeypatch):
    monkeypatch.setattr(logins, "WAIT_SECONDS", 0.05)
    issuer.may_answer.clear()
    with pytest.raises(LoginFailure, match="took more than"):
        asyncio.run(cache.get())

    async def next_request():
        with pytest.raises(LoginFailure):
            await cache.get()
        issuer.may_answer.set()
        await cache._renewal
        return await cache.get()

    monkeypatch.setattr(logins, "WAIT_SECONDS", 5)
    monkeypatch.setattr(logins, "_PATIENCE_SECONDS", 0.01)
    cache._next_renewal_at -= 5
    assert asyncio.run(next_request()).text == "issued-2"


@pytest.mark.parametrize(
    ("login", "library"),
    [("aws", "aws_bedrock_token_generator"), ("google", "google.auth"), ("azure", "azure.identity")],
)
def test_a_missing_extra_is_named(monkeypatch, login, library):
    monkeypatch.delitem(sys.modules, f"{logins.__name__}.{login}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(LoginFailure, match=rf"crosswire\[{login}\]"):
        asyncio.run(TokenCache("p", TokenSource(login)).get())


def test_no_library_is_imported_at_the_start():
    code = "import sys, crosswire.addon.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert logins.__name__ in modules
    assert {"botocore", "google.auth", "azure.identity"}.isdisjoint(modules)


def printed_by(*words):
    return asyncio.run(TokenCache("p", TokenSource("command", command=words)).get()).text


def test_a_command_gets_its_arguments_as_they_are_and_runs_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf saved-key\r\n")
    assert printed_by("echo", "$HOME;*|x") == "$HOME;*|x"
    assert printed_by("cat", "key") == "saved-key"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["./no-such-program"], "was not found"),
        (["true"], "printed nothing"),
        (["sh", "-c", "echo hunter2; echo hunter2 >&2; exit 3"], "status 3"),
        (["printf", r"hunter2\nsecond: line"], "not a token"),
        (["yes", "hunter2"], "more than 16384 bytes"),
    ],
)
def test_a_bad_command_is_explained_and_not_quoted(words, reason):
    with pytest.raises(LoginFailure, match=reason) as failure:
        printed_by(*words)
    assert "hunter2" not in failure.value.message


def test_a_slow_command_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "WAIT_SECONDS", 0.5)
    with pytest.raises(LoginFailure, match="the command took more than"):
        printed_by("sh", "-c", 'sleep 30 & echo $! > "$0"; wait', str(tmp_path / "pid"))

    def has_ended():
        listing = ["ps", "-o", "stat=", "-p", (tmp_path / "pid").read_text().strip()]
        return subprocess.run(listing, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z")

    wait_until(has_ended, "the child to end")
