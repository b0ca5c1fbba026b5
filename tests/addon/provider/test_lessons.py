"""Which lessons other requests get, and for how long."""

from types import SimpleNamespace

import pytest

from crosswire.addon.provider.lessons import Lessons
from crosswire.protocol import jsonio
from crosswire.translation.error_reader import read_error
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

NO_IMAGES = "image input is not supported"
IMAGE = {"type": "image_url", "image_url": {"url": "https://a.example/a.png"}}
CHAT_FILE = {"type": "file", "file": {"file_data": "JVBERi0="}}


def turn(*parts, role="user"):
    return [{"role": role, "content": list(parts)}]


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


@pytest.fixture
def lessons(clock):
    return Lessons(lambda: clock.now)


@pytest.fixture
def at(route):
    return lambda protocol=CHAT, settings="": route(f"protocol: {protocol}, base_url: 'http://a.example', {settings}")


def learn(trial, body, message):
    return trial.learn(read_error({"error": {"message": message}}, 400), jsonio.dumps(body))


def teach(lessons, destination, body, message):
    trial = lessons.trial(destination)
    retried = learn(trial, body, message)
    trial.succeeded()
    return retried


def test_a_lesson_is_one_requests_own_until_that_request_succeeds(lessons, at):
    trial = lessons.trial(at())
    assert learn(trial, {"messages": turn(IMAGE)}, NO_IMAGES)
    assert not trial.profile.target.images
    assert lessons.profile(at()).target.images
    trial.succeeded()
    assert not lessons.profile(at()).target.images
    assert lessons.listed() == [("p", "m", "the model takes no images", 600)]


def test_requests_in_flight_together_each_get_their_retry(lessons, at):
    for trial in [lessons.trial(at()) for _ in range(2)]:
        assert learn(trial, {"messages": turn(IMAGE)}, NO_IMAGES)
        trial.succeeded()
    assert len(lessons.listed()) == 1


@pytest.mark.parametrize(
    ("protocol", "body", "message"),
    [
        (RESPONSES, {"input": turn(CHAT_FILE)}, "Invalid value: 'file'. Supported values are: 'input_text'"),
        (RESPONSES, {"input": turn(IMAGE)}, "unknown variant `image_url`"),
        (MESSAGES, {"messages": turn(IMAGE)}, "unknown variant `image_url`"),
        (CHAT, {"tools": [{"type": "file"}]}, "Invalid value: 'file'"),
    ],
)
def test_a_part_in_another_protocols_shape_is_the_clients_to_hear_of(lessons, at, protocol, body, message):
    assert not teach(lessons, at(protocol), body, message)


@pytest.mark.parametrize(
    ("protocol", "body", "message"),
    [
        (RESPONSES, {"input": turn({"type": "input_file"}, CHAT_FILE)}, "Invalid value: 'file'"),
        (RESPONSES, {"input": turn({"type": "custom"})}, "Invalid value: 'custom'"),
        (MESSAGES, {"messages": turn({"type": "image"}, IMAGE)}, "unknown variant `image_url`"),
        (CHAT, {"messages": turn(IMAGE, role="tool")}, "unknown variant `image_url`, expected `text`"),
        (CHAT, {"messages": [{"role": "user", "reasoning_content": ""}]}, "'reasoning_content' is unsupported"),
        (CHAT, {"messages": turn(IMAGE), "user": NO_IMAGES}, f"Bad user: {NO_IMAGES}"),
        (CHAT, {"reasoning_effort": "hgih"}, "Unsupported reasoning_effort"),
        (CHAT, {"service_tier": "flex"}, "'flex' is not supported for 'service_tier'"),
        (CHAT, {"temperature": 9}, "Unsupported value: 'temperature' does not support 9"),
        (CHAT, {"stream_options": {"usage": 1}}, '{"type":"extra_forbidden","loc":["stream_options","usage"]}'),
        (RESPONSES, {"include": ["all"]}, "'include': unknown variant `all`"),
        (MESSAGES, {"thinking": {"type": "on"}}, "Unknown tag 'on' in 'thinking'"),
    ],
)
def test_one_clients_mistake_changes_no_other_request(lessons, at, protocol, body, message):
    assert teach(lessons, at(protocol), body, message)
    assert lessons.profile(at(protocol)) == at(protocol).profile
    assert lessons.listed() == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"temperature": 0}, "Unsupported value: 'temperature' does not support 0. Only the default (1) is."),
        (
            {"stream_options": {"include_usage": True}},
            '{"type":"extra_forbidden","loc":["body","stream_options"],"input":{"include_usage":true}}',
        ),
    ],
)
def test_a_field_that_no_value_would_save_is_remembered(lessons, at, body, message):
    teach(lessons, at(), body, message)
    assert lessons.profile(at()).drop_fields == tuple(body)


def test_a_lesson_that_removes_content_expires_first(lessons, at, clock):
    destination = at()
    teach(lessons, destination, {"messages": turn(IMAGE)}, NO_IMAGES)
    teach(lessons, destination, {"max_tokens": 999}, "max_tokens must be at most 512")
    seen = []
    for clock.now in (599, 600, 3600):
        profile = lessons.profile(destination)
        seen.append((profile.target.images, profile.max_output_tokens, len(lessons.listed())))
    assert seen == [(False, 512, 2), (True, 512, 1), (True, None, 0)]


@pytest.mark.parametrize(
    ("setting", "body", "message"),
    [
        ("images: true", {"messages": turn(IMAGE)}, NO_IMAGES),
        ("max_output_tokens: 999", {"max_tokens": 999}, "max_tokens must be at most 512"),
        ("efforts: [low, max]", {"reasoning_effort": "max"}, "effort 'max' is not supported"),
        ("sampling: always", {"temperature": 0}, "Unsupported parameter: 'temperature'"),
        ("prompt_caching: true", {"prompt_cache_key": "k"}, "Unsupported parameter: 'prompt_cache_key'"),
        ("extra_body: {seed: 1}", {"seed": 1}, "Unsupported parameter: 'seed'"),
    ],
)
def test_an_explicit_setting_beats_a_lesson(lessons, at, setting, body, message):
    explicit = at(settings=setting)
    assert not teach(lessons, explicit, body, message)
    assert teach(lessons, at(), body, message)  # By another route to the same model.
    assert lessons.profile(explicit) == explicit.profile


def test_a_reload_clears_lessons_and_those_still_on_trial(lessons, at):
    teach(lessons, at(), {"seed": 1}, "Unsupported parameter: 'seed'")
    trial = lessons.trial(at())
    learn(trial, {"messages": turn(IMAGE)}, NO_IMAGES)
    lessons.clear()
    trial.succeeded()
    assert lessons.profile(at()) == at().profile


def test_one_request_gets_past_a_server_that_rejects_many_fields_one_at_a_time(lessons, at):
    names = ("seed", "metadata", "service_tier", "safety_identifier", "verbosity", "prompt_cache_key")
    trial = lessons.trial(at())
    for name in names:
        assert learn(trial, dict.fromkeys(names, 1), f"Unknown parameter: '{name}'")
    assert trial.profile.drop_fields == names
