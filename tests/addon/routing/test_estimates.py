"""What the token estimate learns from, and what it does not."""

import pytest

from crosswire.addon.config import load_config
from crosswire.addon.routing.estimates import Estimates
from crosswire.addon.routing.routes import plan
from tests.support.protocols import CHAT

IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "routes.yaml").write_text("default_provider: vllm")
    return plan(load_config(tmp_path / "routes.yaml", {}), "m", CHAT, None).destinations[0]


def prompt(words, *parts, **fields):
    content = [{"type": "text", "text": "words " * words}, *parts]
    return {"model": "m", "messages": [{"role": "user", "content": content}], **fields}


def taught(model, request, reported, times=3):
    estimates = Estimates()
    for _ in range(times):
        estimates.learn(model, request, length=1000, reported=reported)
    return estimates


def test_greetings_do_not_make_a_long_prompt_look_short(model):
    estimates = taught(model, prompt(2), 10)
    assert estimates.tokens(model, model.wire, prompt(2)) <= 11
    assert estimates.tokens(model, model.wire, prompt(50_000)) > 0.8 * 50_000


@pytest.mark.parametrize(
    ("request_", "reported"),
    [(prompt(5000), 10), (prompt(5000, IMAGE), 6000), (prompt(5000, web_search_options={}), 20_000)],
    ids=["a cut prompt", "an image", "search results"],
)
def test_a_count_that_is_not_of_the_text_teaches_nothing(model, request_, reported):
    assert not taught(model, request_, reported).knows(model)


def test_the_window_is_fitted_by_the_learned_ratio_with_some_room(model):
    ratio = taught(model, prompt(5000), 5000).calibrated(model, model.profile).token_ratio
    assert 50_000 < ratio * model.wire.estimate_tokens(prompt(50_000)) < 57_000


def test_it_follows_another_model_behind_the_same_name(model):
    estimates = taught(model, prompt(5000), 5000)
    for _ in range(64 * 12):
        estimates.learn(model, prompt(5000), length=1000, reported=8000)
    assert estimates.tokens(model, model.wire, prompt(5000)) == pytest.approx(8000, rel=0.1)
