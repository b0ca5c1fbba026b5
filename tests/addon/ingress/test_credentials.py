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


@pytest.mark.parametrize(
    "name",
    [b"Ocp-Apim-Subscription-Key", b"Helicone-Auth", b"x-litellm-key", b"x-goog-api-key", b"X-Amz-Security-Token"],
)
def test_any_gateways_key_header_is_hidden(name):
    assert credentials.hide_headers([(name, b"value")]) == ((name, b"[hidden]"),)


@pytest.mark.parametrize("name", [b"Keep-Alive", b"x-max-tokens", b"Idempotency-Key", b"x-author", b"session_id"])
def test_other_headers_are_shown(name):
    assert credentials.hide_headers([(name, b"value")]) == ((name, b"value"),)


@pytest.mark.parametrize("name", [b"subscription-key", b"key", b"apiKey", b"access_token", b"sig", b"%6Bey", b"code"])
def test_a_key_in_the_query_is_hidden_and_comes_back_though_the_path_was_changed(name):
    real = b"/v1?a=1&%b=secret&b" % name
    shown = credentials.hide_query(real)
    assert shown == real.replace(b"secret", b"hidden")
    assert credentials.restore_query(shown.replace(b"v1", b"v2"), real) == real.replace(b"v1", b"v2")


def test_a_flows_secrets_are_those_that_its_client_sent():
    class Flow:
        pass

    flow = Flow()
    headers = [(b"Authorization", b"Bearer sk-one"), (b"Cookie", b"lang=en; id=0123456789abcdef"), (b"Accept", b"*")]
    credentials.remember(flow, headers, b"/?key=a%2Fb&limit=5")
    assert credentials.secrets_of(flow) == ("0123456789abcdef", "sk-one", "a%2Fb", "a/b")
    assert credentials.secrets_of(Flow()) == ()
