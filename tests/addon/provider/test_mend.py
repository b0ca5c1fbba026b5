import pytest

from crosswire.addon.provider.mend import Mends
from crosswire.addon.provider.prepare import prepare
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, jsonio
from crosswire.translation.failure import read_error
from crosswire.translation.losses import Losses

WINDOW = (
    "This model's maximum context length is 32768 tokens. However, you requested {} tokens "
    "({} in the messages, 32000 in the completion). Please reduce the length of the messages or completion."
)


@pytest.fixture
def refuse(route):
    """Has a request refused. Gives the reason learned, and a function that prepares requests from then on."""

    def refuse(protocol, body, message):
        destination, mends = route(f"protocol: {protocol}, base_url: 'http://a.example'"), Mends()

        def send(request):
            return prepare(request, destination, mends.profile(destination), Losses())

        reason = mends.learn(destination, read_error({"error": {"message": message}}, 400), send(body))
        return reason, lambda request: {k: v for k, v in jsonio.loads(send(request)).items() if k != "model"}

    return refuse


@pytest.mark.parametrize(
    ("protocol", "body", "message", "mended"),
    [
        (
            CHAT,
            {"max_tokens": 32000},
            "max_tokens is too large: 32000. This model supports at most 16384 completion tokens",
            {"max_tokens": 16384},
        ),
        (
            CHAT,
            {"max_tokens": 32000},
            "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
            {"max_tokens": 8192},
        ),
        (
            ANTHROPIC,
            {"max_tokens": 128000},
            "max_tokens: 128000 > 64000, which is the maximum allowed",
            {"max_tokens": 64000},
        ),
        (
            CHAT,
            {"max_tokens": 5},
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            {"max_completion_tokens": 5},
        ),
        (
            RESPONSES,
            {"temperature": 0, "top_p": 1},
            "Unsupported parameter: 'temperature' is not supported with this model.",
            {"top_p": 1},
        ),
        (ANTHROPIC, {"temperature": 0}, "temperature is deprecated for this model", {}),
        (
            ANTHROPIC,
            {"output_config": {"effort": "xhigh"}},
            "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium.",
            {"output_config": {"effort": "max"}},
        ),
        (CHAT, {"reasoning_effort": "low"}, "Unrecognized request argument supplied: reasoning_effort", {}),
        (CHAT, {"stream_options": {}}, 'Unknown name "stream_options": Cannot find field.', {}),
        (ANTHROPIC, {"context_management": {}}, "context_management: Extra inputs are not permitted", {}),
        (ANTHROPIC, {"thinking": {"type": "adaptive"}}, "adaptive thinking is not supported on this model", {}),
    ],
)
def test_a_safe_cause_is_mended(refuse, protocol, body, message, mended):
    reason, send = refuse(protocol, body, message)
    assert reason
    assert send(body) == mended


@pytest.mark.parametrize(
    "message",
    [
        "Invalid 'temperature': decimal below minimum value. Expected a value >= 0, but got -1 instead.",
        "Web search options not supported with this model.",
        "Unsupported parameter: 'response_format'",
        "Unsupported content in a message with the role 'user'",
        "prompt is too long: 3333404 tokens > 200000 maximum",
        WINDOW.format(64700, 32700),
    ],
)
def test_any_other_cause_is_left_to_the_client(refuse, message):
    assert (
        refuse(CHAT, {"temperature": -1, "max_tokens": 32000, "response_format": {}, "user": "u"}, message)[0] is None
    )


def test_room_in_the_window_is_remembered_for_that_request_alone(refuse):
    body = {"max_tokens": 32000, "messages": ["long"]}
    _, send = refuse(CHAT, body, WINDOW.format(54768, 22768))
    assert send(body)["max_tokens"] == 9900
    assert send(body | {"messages": ["short"]})["max_tokens"] == 32000


def test_only_the_refused_signatures_are_left_out(refuse):
    def turn(*signatures):
        thoughts = [{"type": "thinking", "signature": each} for each in signatures]
        return {"role": "assistant", "content": [*thoughts, {"type": "text", "text": "Hi"}]}

    _, send = refuse(ANTHROPIC, {"messages": [turn("old")]}, "Invalid `signature` in `thinking` block")
    assert send({"messages": [turn("old"), turn("new")]}) == {"messages": [turn(), turn("new")]}


def test_a_compaction_is_never_taken_for_stale_reasoning(refuse):
    body = {
        "input": [{"type": "compaction", "encrypted_content": "a"}, {"type": "reasoning", "encrypted_content": "b"}]
    }
    _, send = refuse(RESPONSES, body, "The encrypted content b could not be verified.")
    assert send(body) == {"input": body["input"][:1]}
