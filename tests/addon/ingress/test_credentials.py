import json

import pytest

from crosswire.addon.ingress import credentials
from crosswire.addon.telemetry import redaction


@pytest.mark.parametrize("key", ["sk-plain-key", 'sk-with"quote', "sk-with\\backslash", "sk-with/slash"])
@pytest.mark.parametrize("slash", ["/", "\\/"])
def test_a_key_is_hidden_however_json_spells_it(key, slash):
    body = json.dumps({"message": f"Bad key {key}."}).replace("/", slash).encode()
    assert json.loads(redaction.scrub(body, [key])) == {"message": "Bad key [hidden]."}


def test_a_word_that_stands_for_a_local_servers_key_is_left_in_messages():
    message = b"Could not connect to `ollama` or `lm-studio`: none answered"
    assert redaction.scrub(message, ["ollama", "lm-studio", "none"]) == message


def test_hidden_headers_come_back_in_order_unless_they_were_changed():
    real = [(b"Cookie", b"a"), (b"Accept", b"*"), (b"Cookie", b"b"), (b"X-Api-Key", b"old")]
    shown = list(credentials.hide_headers(real))
    assert [value for _, value in shown] == [b"[hidden]", b"*", b"[hidden]", b"[hidden]"]
    shown[3] = (b"X-Api-Key", b"new")
    assert credentials.restore_headers(shown, real) == [*real[:3], shown[3]]
