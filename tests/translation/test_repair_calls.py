"""Calls whose name, JSON or types are nearly right, and replies that must be tried again."""

import json

import pytest

from crosswire.translation.failure import BAD_TOOL_CALL
from tests.support import sdk_views
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation import replying as r
from tests.translation.repairing import RUN, THIRD_PARTY, Outcome, Said, body, declaring, unrepaired

LS = '{"cmd":"ls"}'
ONE_CALL = [("Run", {"cmd": "ls"})]


@pytest.mark.parametrize(
    ("said", "arguments", "repair"),
    [
        (Said(arguments=['{"cmd":"a', '\nb"}']), {"cmd": "a\nb"}, "json"),
        (Said(arguments=[json.dumps(LS)]), {"cmd": "ls"}, "json"),
        (Said(arguments=["{}", '{"cmd":', '"ls"}']), {"cmd": "ls"}, "json"),
        (Said(arguments=[LS, LS]), {"cmd": "ls"}, "json"),
        (Said(arguments=[LS], name="run"), {"cmd": "ls"}, "name"),
        (Said(["Hi."], ['{"cmd":"ls","wait_ms":5000.0}']), {"cmd": "ls", "wait_ms": 5000}, "types"),
    ],
)
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_call_that_is_nearly_right_reaches_every_client_valid(client, provider, stream, said, arguments, repair):
    outcome = Outcome(client, provider, said, stream=stream)
    assert json.dumps(outcome.calls) == json.dumps([("Run", arguments)])
    assert outcome.seen.text == "".join(said.text)
    assert set(outcome.repairs) == {f"repaired.{repair}"}


@pytest.mark.parametrize(
    "pieces",
    [
        ['{"cm', '{"cmd":"l', LS],
        ['{"cmd":', LS],
        ["{}", '{"cmd":', LS],
        ['{"cmd":', '"ls"}', LS],
        ['{"cmd":', '{"cmd":', '"ls"}', '"ls"}'],
        ['{"cmd":', '"ls"}', '"ls"}'],
        [LS, "{}"],
        [LS + "}"],
        ['{"cmd":"ls",}'],
        ["{'cmd': 'ls'}"],
        ['{cmd: "ls"}'],
        [f"```json\n{LS}\n```"],
        [f"{LS}\n</tool_call>"],
        [f"[{LS}]"],
        [json.dumps(json.dumps(LS))],
        [json.dumps(LS)[1:-1]],
        [f'{{"name":"Run","arguments":{LS}}}'],
    ],
)
@pytest.mark.parametrize("client", [CHAT, MESSAGES])
def test_arguments_with_one_reading_get_it(client, pieces):
    assert Outcome(client, CHAT, Said(arguments=pieces)).calls == ONE_CALL


def test_a_backslash_that_can_only_be_meant_is_kept():
    assert Outcome(CHAT, CHAT, Said(arguments=[r'{"cmd":"grep \d+"}'])).calls == [("Run", {"cmd": r"grep \d+"})]


@pytest.mark.parametrize("text", [LS + '{"cmd":"rm"}', r'{"cmd":"C:\dir\new"}', '{"cmd":"a "b" c"}', "ls", "[1,2]"])
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_arguments_with_no_one_reading_fail_before_any_content(client, provider, stream, text):
    outcome = Outcome(client, provider, Said(arguments=[text]), stream=stream)
    assert (outcome.failure.code, outcome.translator.has_content) == (BAD_TOOL_CALL, False)


@pytest.mark.parametrize(
    "pieces",
    [
        [r.call("", "Ru", index=0, id="a"), r.call("", "n", index=0), r.call(LS, index=0)],
        [r.call('{"cmd"', "R", index=0, id="a"), r.call(':"ls"}', "un", index=0, id="a")],
        [r.call("", "Ru", index=0, id="a"), r.call(LS, "Run", index=0)],
        [r.call('{"cmd"', "Run", index=0, id="a"), r.call(':"ls"}', "Run", index=0, id="a")],
        [r.call('{"cmd"', "Run", index=0, id="a"), r.call(':"ls"}', "Run", index=0, id="b")],
        [r.call("{}", "Run", index=0, id="a"), r.call(LS, "Run", index=0, id="a")],
        [r.call(LS, "Run", index=0, id="a"), r.call(LS, "Run", index=0, id="a")],
        [r.call("", "Run", index=0, id="a"), r.call('{"cmd"', index=1), r.call(':"ls"}', index=2)],
        [r.call({"cmd": "ls"}, "Run", index=0, id="a")],
    ],
)
@pytest.mark.parametrize("client", PROTOCOLS)
def test_one_call_never_becomes_two(client, pieces):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    chunks = [r.chunk({"role": "assistant"} | piece, **head) for piece in pieces]
    outcome = Outcome(client, CHAT, r.sse(*chunks, r.chunk({}, "tool_calls", **head)) + r.DONE)
    assert outcome.calls == ONE_CALL
    assert outcome.repairs


def test_two_calls_under_one_index_stay_two():
    pieces = r.call(LS, "Run", index=0), r.call('{"cmd":"pwd"}', "Run", index=0), r.call("", "RunAll", index=0)
    outcome = Outcome(MESSAGES, CHAT, r.chat_stream(*pieces), tools={"Run": RUN, "RunAll": {"type": "object"}})
    assert outcome.calls == [*ONE_CALL, ("Run", {"cmd": "pwd"}), ("RunAll", {})]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *((name, "read_file") for name in ("ReadFile", " read_file\n", "functions.read_file:0", "read_fileread_file")),
        ("read_file<|channel|>commentary", "read_file"),
        ("RUN", "RUN"),
        ("read", "read"),
    ],
)
def test_a_name_is_changed_only_if_it_can_mean_one_tool(name, meant):
    tools = {"Run": RUN, "run": RUN, "read_file": RUN}
    assert Outcome(CHAT, CHAT, Said(arguments=[LS], name=name), tools=tools).calls[0][0] == meant


@pytest.mark.parametrize(
    ("schema", "given", "fitted"),
    [
        ({"type": "integer"}, '"5"', "5"),
        ({"type": "integer"}, "5e3", "5000"),
        ({"type": "integer"}, "9007199254740993.0", "9007199254740993"),
        ({"type": "number"}, '"0.10000000000000000001"', "0.10000000000000000001"),
        ({"type": "boolean"}, '"False"', "false"),
        ({"type": "string"}, "1.10", '"1.10"'),
        ({"type": ["integer", "null"]}, '"null"', "null"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "1.0", "1"),
        ({"type": "array", "items": {"$ref": "#/$defs/N"}}, '"[1.0, 2]"', "[1,2]"),
        ({"type": "object", "additionalProperties": {"enum": [1, 2]}}, '{"a":"1"}', '{"a":1}'),
        *(({"type": "integer"}, text, text) for text in ("5.5", "5.00000000000000000001", '"007"', "true", "null")),
        ({"type": "number"}, "5000.0", "5000.0"),
        ({"type": "boolean"}, "1", "1"),
        ({"type": "array"}, '"ls -l"', '"ls -l"'),
        ({"type": ["string", "integer"]}, '"5"', '"5"'),
        ({"$ref": "#/properties/x"}, '"5"', '"5"'),
    ],
)
def test_a_type_is_changed_only_if_nothing_is_lost(schema, given, fitted):
    tools = {"Run": {"type": "object", "properties": {"x": schema}, "$defs": {"N": {"type": "integer"}}}}
    outcome = Outcome(CHAT, CHAT, Said(arguments=[f'{{"x":{given}}}']), tools=tools, stream=False)
    [call] = json.loads(outcome.output)["choices"][0]["message"]["tool_calls"]
    assert call["function"]["arguments"] == f'{{"x":{fitted}}}'
    assert bool(outcome.repairs) == (given != fitted)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_unknown_fields_survive_a_repair(protocol, stream):
    reply = body(protocol, Said(["Hi."], [LS], name="run"), stream)
    reply = reply.replace(b'"usage": {', b'"x_cost": 7, "usage": {').replace(b'"call_0123456789abcdef"', b'"c", "x": 8')
    outcome = Outcome(protocol, protocol, reply, stream=stream)
    output = outcome.output.replace(b" ", b"")
    assert (outcome.calls, b'"x_cost":7' in output, b'"x":8' in output) == (ONE_CALL, True, True)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_setting_turns_repair_off(protocol):
    reply = body(protocol, Said(arguments=['{"wait_ms":5.0}'], name="run"), stream=True)
    assert Outcome(protocol, protocol, reply, target=unrepaired()).output == reply


@pytest.mark.parametrize("client", PROTOCOLS)
def test_a_held_call_shows_progress_and_allows_keep_alives(client):
    reply = r.exchange(client, CHAT, {"tools": declaring(client, {"Run": RUN})}, THIRD_PARTY).reply(stream=True)
    *frames, _ = body(CHAT, Said(arguments=['{"cmd":', '"ls"', "}"], name="run"), stream=True).split(b"\n\n")
    output = b""
    for count, frame in enumerate(frames[:5]):
        assert reply.feed(frame + b"\n\n") == b""
        assert (reply.in_call, reply.argument_pieces) == (count > 0, max(count - 1, 0))
        output += reply.keep_alive()
    output += r.run(reply, *(frame + b"\n\n" for frame in frames[5:]))
    assert sdk_views.see(client, sdk_views.collect(client, output)).calls == ONE_CALL


@pytest.mark.parametrize(
    ("generation", "is_repaired"),
    [
        (f"<function=Run={LS}</function>", True),
        (f'{{"name": "Run", "arguments": {LS}}}', True),
        ('<function=Run>{"cmd": "l', False),
        ('<function=Run>{"wait_ms": 1}</function>', False),
        ("Sorry.", False),
    ],
)
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("client", PROTOCOLS)
def test_a_call_that_groq_rejects_is_read_from_the_error(client, stream, generation, is_repaired):
    error = {"error": {"message": "Failed.", "code": "tool_use_failed", "failed_generation": generation}}
    reply = r.exchange(client, CHAT, {"tools": declaring(client, {"Run": RUN})}, THIRD_PARTY).reply(stream=stream)
    assert reply.read_error(json.dumps(error).encode(), 400).code == BAD_TOOL_CALL
    assert reply.recover() == is_repaired
    assert (b"Run" in reply.end() and not reply.failure) == is_repaired

    in_stream = Outcome(client, CHAT, r.sse(r.chunk({"role": "assistant"}), error), stream=stream)
    if is_repaired:
        assert in_stream.calls == ONE_CALL
    else:
        assert (in_stream.failure.code, in_stream.translator.has_content) == (BAD_TOOL_CALL, False)


@pytest.mark.parametrize("tools", [{}, {"tools": []}])
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_completion_with_no_content_and_no_tokens_is_a_failure(client, provider, stream, tools):
    def outcome(ending, tokens):
        reply = body(provider, Said(ending=ending, output_tokens=tokens), stream)
        reply = reply.replace(b'"output_tokens": 1}', b'"output_tokens": 0}')  # The count with which Messages opens.
        return Outcome(client, provider, reply, stream=stream, fields=tools)

    empty = outcome("finished", 0)
    assert (empty.failure.status, empty.translator.has_content) == (502, False)
    assert outcome("limit", 0).failure is None
    assert outcome("finished", 3).failure is None


@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_comment_inside_a_data_line_is_a_comment(client, provider):
    reply = body(provider, Said(["Hi"]), stream=True).replace(b"\n\n", b"\n\ndata: : keepalive\n\n")
    assert Outcome(client, provider, reply).seen.text == "Hi"


@pytest.mark.parametrize("name", ["reasoning_text", "thinking", "thinking_content", "thought"])
def test_reasoning_is_read_under_rarer_names(name):
    seen = r.seen(RESPONSES, CHAT, r.chat_stream({name: "H"}, {name: "m."}, {name: {"odd": 1}}, "Hi"))
    assert (seen.reasoning, seen.text) == ("Hm.", "Hi")
