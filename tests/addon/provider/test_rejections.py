import pytest

from crosswire.addon.provider.lessons import Lessons
from crosswire.addon.provider.prepare import prepare
from crosswire.protocol import jsonio
from crosswire.translation.error_reader import read_error
from crosswire.translation.losses import Losses
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

WINDOW = (
    "This model's maximum context length is 32768 tokens. However, you requested {} tokens "
    "({} in the messages, 32000 in the completion). Please reduce the length of the messages or completion."
)


@pytest.fixture
def reject(route):
    """Has a request rejected, and its retry succeed. Gives the reasons, and a function that prepares later requests."""

    def reject(protocol, body, message):
        destination, lessons = route(f"protocol: {protocol}, base_url: 'http://a.example'"), Lessons()

        def send(request):
            return prepare(request, destination, lessons.profile(destination), Losses())

        trial = lessons.trial(destination)
        trial.learn(read_error({"error": {"message": message}}, 400), send(body))
        trial.succeeded()
        return trial.reasons, lambda request: {k: v for k, v in jsonio.loads(send(request)).items() if k != "model"}

    return reject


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
def test_any_other_cause_is_left_to_the_client(reject, message):
    assert reject(CHAT, {"temperature": -1, "max_tokens": 32000, "response_format": {}, "user": "u"}, message)[0] == []


def of_size(tokens, **fields):
    """A request whose input is estimated at this many tokens."""
    body = {"max_tokens": 32000, "messages": [""], **fields}
    return body | {"messages": ["." * (3 * tokens - len(jsonio.dumps(body | {"model": "m"})))]}


def test_the_window_is_remembered_for_later_turns(reject):
    _, send = reject(CHAT, of_size(10_000), WINDOW.format(40000, 8000))
    limits = [send(of_size(tokens))["max_tokens"] for tokens in (10_000, 12_000, 40_000)]
    assert limits == [32768 - 2048 - 10_000, 32768 - 2048 - 12_000, 4096]
    assert send(of_size(10_000, max_tokens=100))["max_tokens"] == 100


def test_an_estimate_that_proves_low_is_given_a_wider_margin(reject):
    _, send = reject(CHAT, of_size(10_000), WINDOW.format(46000, 14000))
    assert send(of_size(10_000))["max_tokens"] == 32768 - 10_000 - 2 * 4000


@pytest.mark.parametrize(
    ("rejected", "sent"),
    [("none", [None, "low", "xhigh"]), ("low", ["none", None, "xhigh"]), ("xhigh", ["none", "low", "high"])],
)
def test_a_rejected_effort_takes_no_other_with_it(reject, rejected, sent):
    _, send = reject(CHAT, {"reasoning_effort": rejected}, f"reasoning_effort '{rejected}' is not supported")
    assert [send({"reasoning_effort": each}).get("reasoning_effort") for each in ("none", "low", "xhigh")] == sent


def test_only_the_rejected_signatures_are_left_out(reject):
    def turn(*signatures):
        thoughts = [{"type": "thinking", "signature": each} for each in signatures]
        return {"role": "assistant", "content": [*thoughts, {"type": "text", "text": "Hi"}]}

    _, send = reject(MESSAGES, {"messages": [turn("old")]}, "Invalid `signature` in `thinking` block")
    assert send({"messages": [turn("old"), turn("new")]}) == {"messages": [turn(), turn("new")]}


def test_a_compaction_is_never_taken_for_stale_reasoning(reject):
    body = {
        "input": [{"type": "compaction", "encrypted_content": "a"}, {"type": "reasoning", "encrypted_content": "b"}]
    }
    _, send = reject(RESPONSES, body, "The encrypted content b could not be verified.")
    assert send(body) == {"input": body["input"][:1]}


def test_a_lesson_changes_the_next_request(reject):
    _, send = reject(RESPONSES, {"temperature": 0, "top_p": 1}, "Unsupported parameter: 'temperature'")
    assert send({"temperature": 0, "top_p": 1}) == {"top_p": 1}


@pytest.mark.parametrize(
    "message",
    [
        "input length and `max_tokens` exceed context limit: 9000 + 32000 > 32768",
        "This model's maximum context length is 32768 tokens and your request has 9000 input tokens",
        "maximum context length of 32768 tokens. You requested 41000: 9000 tokens from the input messages",
        "maximum context length is 32768 tokens. You requested (7000 of text input, 2000 of tool input)",
        "maximum context length is 32768 tokens. However, your prompt contains at least 769 input tokens",
    ],
)
def test_the_limit_is_lowered_to_the_room_that_is_left(reject, message):
    _, send = reject(CHAT, of_size(10_000), message)
    assert send(of_size(10_000))["max_tokens"] == 20720


@pytest.mark.parametrize(
    "message",
    [
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        "The block is bound to a different conversation.",
        "messages.1.content.0: Invalid `data` in `redacted_thinking` block",
        "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified",
        "Corrupted thought signature.",
        "Thought signature is not valid",
        "Could not decrypt the provided encrypted_content.",
        "Item with id 'rs_0' not found. Items are not persisted when `store` is set to false.",
    ],
)
def test_stale_reasoning_is_known_by_each_vendors_words(reject, message):
    body = {"input": [{"type": "reasoning", "encrypted_content": "b"}]}
    assert reject(RESPONSES, body, message)[1](body) == {"input": []}
