"""OpenAI rejects a request for JSON mode unless a message has the word. Gemini's clients need not write it."""

import json

import pytest

from tests.support import transcript
from tests.support.protocols import CHAT, GEMINI, RESPONSES
from tests.translation.gemini import ask, exchange, model, user

each_provider = pytest.mark.parametrize("provider", [RESPONSES, CHAT])


def messages_sent(provider, *contents, **fields):
    payload = ask(*contents, generationConfig={"responseMimeType": "application/json"}, **fields)
    return transcript.history(provider, exchange(GEMINI, provider, payload).request)


@each_provider
@pytest.mark.parametrize("fields", [{}, {"systemInstruction": user("Be brief.")}])
def test_the_word_is_added_where_it_is_missing(provider, fields):
    first, question = messages_sent(provider, user("Name a city."), **fields)
    assert "JSON" in json.dumps(first)
    assert question["content"] == "Name a city."


def test_the_word_in_the_instructions_does_not_count_for_responses():
    first, _ = messages_sent(RESPONSES, user("Name a city."), systemInstruction=user("Write JSON."))
    assert (first["role"], "JSON" in first["content"]) == ("developer", True)


@each_provider
def test_a_prompt_that_has_the_word_is_left_alone(provider):
    assert [message["content"] for message in messages_sent(provider, user("A city, in json."))] == ["A city, in json."]


@each_provider
def test_the_word_in_a_later_turn_does_not_change_the_start(provider):
    earlier = messages_sent(provider, user("Name a city."))
    later = messages_sent(provider, user("Name a city."), model("{}"), user("More JSON."))
    assert later[: len(earlier)] == earlier
