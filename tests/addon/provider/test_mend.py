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


def test_a_mend_changes_the_next_request(refuse):
    _, send = refuse(RESPONSES, {"temperature": 0, "top_p": 1}, "Unsupported parameter: 'temperature'")
    assert send({"temperature": 0, "top_p": 1}) == {"top_p": 1}


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 9900),
        ("This model's maximum context length is 32768 tokens and your request has 22768 input tokens", 9900),
        ("maximum context length of 32768 tokens. You requested 54768: 22768 tokens from the input messages", 9900),
        ("maximum context length is 32768 tokens. You requested (20000 of text input, 2768 of tool input)", 9900),
        ("maximum context length is 32768 tokens. However, your prompt contains at least 769 input tokens", None),
    ],
)
def test_the_limit_is_lowered_to_the_room_that_is_left(refuse, message, limit):
    _, send = refuse(CHAT, {"max_tokens": 32000}, message)
    assert send({"max_tokens": 32000}).get("max_tokens") == limit


@pytest.mark.parametrize(
    "message",
    [
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        "messages.1.content.0: Invalid `data` in `redacted_thinking` block",
        "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified",
        "Corrupted thought signature.",
        "Thought signature is not valid",
        "Could not decrypt the provided encrypted_content.",
        "Item with id 'rs_0' not found. Items are not persisted when `store` is set to false.",
    ],
)
def test_stale_reasoning_is_known_by_each_vendors_words(refuse, message):
    body = {"input": [{"type": "reasoning", "encrypted_content": "b"}]}
    assert refuse(RESPONSES, body, message)[1](body) == {"input": []}
