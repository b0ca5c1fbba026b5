"""Each host's additions to OpenAI's list of models."""

import pytest

from crosswire.protocol import WireError
from crosswire.translation.model_list import ListedModel, ModelListReader


def read(entry):
    return ModelListReader().models({"data": [{"id": "m"} | entry]})


@pytest.mark.parametrize(
    ("entry", "facts"),
    [
        ({"pricing": {"prompt": "0.0000001", "completion": "0"}}, {"input_price": 0.1, "output_price": 0}),
        ({"pricing": {"input": "0.000003", "output": "0.000015"}}, {"input_price": 3, "output_price": 15}),
        ({"pricing": {"input": 0.88, "output": 2}}, {"input_price": 0.88, "output_price": 2}),
        ({"pricing": {"prompt": "-1", "completion": "NaN"}}, {}),
        ({"context_window": 8192, "max_completion_tokens": 99}, {"context_window": 8192, "max_output_tokens": 99}),
        ({"meta": {"n_ctx_train": 131072}}, {}),
        ({"context_length": True, "max_model_len": -1, "pricing": [], "type": {}, "created": "today"}, {}),
        ({"capabilities": {"completion_chat": False}}, {"is_chat": False}),
        ({"architecture": {"output_modalities": ["image"]}}, {"is_chat": False}),
        ({"type": "embedding"}, {"is_chat": False}),
    ],
)
def test_facts(entry, facts):
    assert read(entry) == [ListedModel("m", **facts)]


@pytest.mark.parametrize("name", [None, 7, "", "a\x1b[2J", "a\n", "a" * 201])
def test_a_name_that_cannot_be_shown_is_left_out(name):
    assert read({"id": name}) == []


def test_a_list_may_be_bare_or_null_but_an_error_is_no_list():
    reader = ModelListReader()
    assert reader.models([{"id": "m"}, "stray"]) == [ListedModel("m")]
    assert reader.models({"object": "list", "data": None}) == []
    with pytest.raises(WireError):
        reader.models({"error": "no"})
