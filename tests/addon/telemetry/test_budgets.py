# ruff: noqa: F401, F811 (imported fixtures)
import time
from asyncio import run

import pytest

from crosswire.addon.config import ConfigError, load_config
from crosswire.addon.telemetry.budgets import TOTAL, Account, Budgets
from crosswire.addon.telemetry.ledger import Ledger
from crosswire.addon.telemetry.prices import Price
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.addon.telemetry.usage import Outcome
from crosswire.translation import Exchange, new_context
from tests.addon.stores import opened, pass_days
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, question


def a_dollar(**fields):
    return Outcome(status=200, input_tokens=1_000_000, price=Price(1, 1), **fields)


def test_a_new_budget_counts_todays_spend_alone_and_resets_at_midnight(opened, tmp_path, pass_days):
    async def scenario():
        ledger = Ledger(opened(str(tmp_path / "store")))
        ledger.record(a_dollar(time=time.time() - 2 * 86_400))
        ledger.record(a_dollar())
        budgets = Budgets(ledger)
        budgets.configure({TOTAL: 1}, list)
        assert await budgets.obstacle("", "any")
        assert budgets.balances()[0].spent == 1
        budgets.close()
        pass_days(2)
        assert await budgets.obstacle("", "any") is None

    run(scenario())


def test_a_budget_holds_while_the_store_is_down(opened, tmp_path, caplog):
    async def scenario():
        budgets = Budgets(Ledger(opened(str(tmp_path))))
        budgets.configure({TOTAL: 1}, list)
        assert await budgets.obstacle("", "any") is None
        budgets.record(Transcript(CHAT), a_dollar())
        assert await budgets.obstacle("", "any")

    run(scenario())
    assert "Budgets count only this proxy's new requests" in caplog.text


def loaded(tmp_path, text):
    (tmp_path / "routes.yaml").write_text(text)
    return load_config(tmp_path / "routes.yaml", {})


def test_keys_may_be_plain_or_named(tmp_path):
    config = loaded(tmp_path, "daily_budget: $2.50\naccess_keys: [plain, {name: ann, key: hers, Daily-Budget: 0}]")
    assert config.access_keys == {"plain": "#1", "hers": "ann"}
    assert config.budgets == {TOTAL: 2.5, Account("key", "ann"): 0}
    assert "hers" in config.secrets


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("daily_budget: -1", "an amount of dollars"),
        ("daily_budget: nan", "an amount of dollars"),
        ("daily_budget: 1,50", "an amount of dollars"),
        ("access_keys: {key: one, daily_budget: 1}", "needs a `name`"),
        ("access_keys: [{name: a, key: one}, {name: a, key: two}]", "another access key has this name"),
        ("access_keys: [one, {name: a, key: one}]", "already listed"),
        ("providers: {a: {preset: ollama, price: {input: 1}}}", "`output` is missing"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, problem):
    with pytest.raises(ConfigError, match=problem):
        loaded(tmp_path, text)


def test_writes_for_an_hour_are_read_from_a_messages_stream():
    counts = b'"cache_creation_input_tokens": 9, "cache_creation": {"ephemeral_1h_input_tokens": 7}, "input_tokens"'
    first, *rest = replies.frames(MESSAGES, replies.Answer("Hi"))
    reply = Exchange(CHAT, MESSAGES, question(CHAT, "m", stream=True), new_context()).reply(stream=True)
    reply.feed(b"".join([first.replace(b'"input_tokens"', counts), *rest]))
    assert reply.reply.usage.hour_cache_write == 7
