import pytest

from tests.addon.provider.test_prepare import sent

ANY_OBJECT = {"response_format": {"type": "json_object"}}


@pytest.mark.parametrize(
    ("preset", "body", "losses"),
    [
        ("ollama", ANY_OBJECT, ["request"]),
        ("ollama", ANY_OBJECT | {"reasoning_effort": "none"}, []),
        ("ollama", {"response_format": {"type": "text"}}, []),
        ("vllm", ANY_OBJECT, []),
    ],
)
def test_a_format_that_ollama_may_not_apply_is_a_listed_loss(route, preset, body, losses):
    assert sent(route(f"preset: {preset}"), body)[1] == losses
