"""Calls that a model wrote in its text."""
# ruff: noqa: RUF001, E501

import json

import pytest

from crosswire.translation import Target
from crosswire.translation.failure import BAD_TOOL_CALL
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation import replying as r
from tests.translation.repairing import RUN, THIRD_PARTY, Outcome, Said, declaring, unrepaired

ARGUMENTS = {"cmd": "ls", "wait_ms": 5}
JSON = json.dumps(ARGUMENTS)
NAMED = f'{{"name": "Run", "arguments": {JSON}}}'
QWEN = "<function=Run>\n<parameter=cmd>\nls\n</parameter>\n</function>\n</tool_call>"
M3 = "]<]minimax[>["
MARKUPS = {
    "Qwen3-Coder": "<tool_call>\n<function=Run>\n<parameter=cmd>\nls\n</parameter>\n<parameter=wait_ms>\n5\n"
    "</parameter>\n</function>\n</tool_call>",
    "Hermes": f"<tool_call>\n{NAMED}\n</tool_call>",
    "Hermes, name last": f'<tool_call>{{"arguments": {JSON}, "name": "Run"}}</tool_call>',
    "Hermes, no closing tag": f"<tool_call>\n{NAMED}\n",
    "DeepSeek V3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>Run\n"
    f"```json\n{JSON}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V3.1": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>Run<｜tool▁sep｜>{JSON}<｜tool▁call▁end｜>"
    "<｜tool▁calls▁end｜>",
    "DeepSeek V3.2": '<｜DSML｜function_calls>\n<｜DSML｜invoke name="Run">\n<｜DSML｜parameter name="cmd" string="true">'
    'ls</｜DSML｜parameter>\n<｜DSML｜parameter name="wait_ms" string="false">5</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
    "</｜DSML｜function_calls>",
    "DeepSeek V4.1": f'<｜DSML｜ calls><｜DSML｜ invoke name="Run">{JSON}</｜DSML｜ invoke></｜DSML｜ calls>',
    "GLM": "<tool_call>Run\n<arg_key>cmd</arg_key>\n<arg_value>ls</arg_value>\n<arg_key>wait_ms</arg_key>"
    "<arg_value>5</arg_value>\n</tool_call>",
    "Kimi K2": "<|tool_calls_section_begin|> <|tool_call_begin|> functions.Run:0 <|tool_call_argument_begin|> "
    f"{JSON} <|tool_call_end|> <|tool_calls_section_end|>",
    "Kimi K3": '<|open|>tools<|sep|><|open|>call tool="Run" index="1"<|sep|><|open|>argument key="cmd" type="string"'
    '<|sep|>ls<|close|>argument<|sep|><|open|>argument key="wait_ms" type="number"<|sep|>5<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|>",
    "MiniMax M1": f"<tool_calls>\n{NAMED}\n</tool_calls>",
    "MiniMax M2": '<minimax:tool_call>\n<invoke name="Run">\n<parameter name="cmd">ls</parameter>\n'
    '<parameter name="wait_ms">5</parameter>\n</invoke>\n</minimax:tool_call>',
    "MiniMax M3": f'{M3}<tool_call>\n{M3}<invoke name="Run">{M3}<cmd>ls{M3}</cmd>{M3}<wait_ms>5{M3}</wait_ms>'
    f"{M3}</invoke>\n{M3}</tool_call>",
    "Llama 3.1": f"<function=Run>{JSON}</function>",
    "Llama on Groq": f"<function=Run={JSON}</function>",
    "Llama 3 with its tag": f'<|python_tag|>{{"name": "Run", "parameters": {JSON}}}<|eom_id|>',
    "Llama 4": '<|python_start|>[Run(cmd="ls", wait_ms=5)]<|python_end|>',
    "gpt-oss": f"<|start|>assistant<|channel|>commentary to=functions.Run <|constrain|>json<|message|>{JSON}<|call|>",
    "Mistral": f"[TOOL_CALLS]Run[ARGS]{JSON}",
    "Mistral, older": f"[TOOL_CALLS][{NAMED}]",
    "Gemma 4": '<|tool_call>call:Run{cmd:<|"|>ls<|"|>,wait_ms:5}<tool_call|>',
}
BARE = [NAMED, f'{{"type": "function", "name": "Run", "parameters": {JSON}}}', "[Run(cmd='ls', wait_ms=5)]"]
CALLING = {CHAT: "tool_calls", MESSAGES: "tool_use", RESPONSES: "completed"}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("before", ["", "Let me look.\n"])
@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_call_in_the_text_reaches_every_client_as_one_call(client, provider, before, stream):
    outcome = Outcome(client, provider, Said(list(before + QWEN), reasoning="Hm."), stream=stream)
    seen = outcome.seen
    assert (seen.text, seen.calls, seen.ending) == (before, [("Run", {"cmd": "ls"})], CALLING[client])
    assert outcome.repairs == ["repaired.place"]
    assert b"parameter=" not in outcome.output


@pytest.mark.parametrize("family", MARKUPS)
def test_each_familys_markup_is_read_however_it_is_split(family):
    text = f"So: {MARKUPS[family]}"
    for client, pieces in ((CHAT, [text]), (MESSAGES, list(text))):
        seen = Outcome(client, CHAT, Said(pieces)).seen
        assert (seen.text, seen.calls) == ("So: ", [("Run", ARGUMENTS)])


@pytest.mark.parametrize("family", MARKUPS)
def test_markup_that_is_cut_off_anywhere_gives_the_whole_call_or_the_text(family):
    markup = MARKUPS[family]
    for length in range(1, len(markup)):
        text = markup[:length]
        reply = json.loads(Outcome(MESSAGES, CHAT, Said([text], ending="limit"), stream=False).output)
        assert [block.get("input", block.get("text")) for block in reply["content"]] in ([text], [ARGUMENTS]), text
        assert reply["stop_reason"] == "max_tokens"


@pytest.mark.parametrize("text", BARE)
def test_a_call_with_no_tag_counts_only_as_the_whole_reply(text):
    assert Outcome(CHAT, CHAT, Said(list(text))).calls == [("Run", ARGUMENTS)]
    for talk in (f"{text} is how.", f"Like {text}"):
        seen = Outcome(CHAT, CHAT, Said(list(talk))).seen
        assert (seen.text, seen.calls) == (talk, [])
    assert Outcome(CHAT, CHAT, Said([text]), fields={"response_format": {"type": "json_object"}}).calls == []


@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_several_calls_and_the_text_after_them_are_kept(client, provider):
    seen = Outcome(client, provider, Said(list(f"{QWEN}\n{MARKUPS['Hermes']}\nDone."))).seen
    assert (seen.text.strip(), seen.calls) == ("Done.", [("Run", {"cmd": "ls"}), ("Run", ARGUMENTS)])


@pytest.mark.parametrize(
    "text",
    [
        f"```xml\n{QWEN}\n```",
        f"````\n```\n{QWEN}\n```\n````",
        f"~~~\n{MARKUPS['Hermes']}\n~~~",
        f"Write `{MARKUPS['Llama 3.1']}` for that.",
        f'It wrote "{MARKUPS["Llama 3.1"]}".',
        f"> {MARKUPS['Llama 3.1']}",
        QWEN.replace("Run", "Walk"),
        MARKUPS["Hermes"].replace("Run", "Walk"),
        "<function=Run> begins a call, and <tool_call> wraps it.",
        "a < b, x[0], <div>[link]</div> <tool",
        '{"name": "Ada"}',
        "[1, 2]",
    ],
)
@pytest.mark.parametrize("client", [CHAT, MESSAGES])
def test_markup_that_is_quoted_or_names_no_tool_stays_text(client, text):
    for pieces in ([text], list(text)):
        outcome = Outcome(client, CHAT, Said(pieces))
        assert (outcome.seen.text, outcome.calls, outcome.repairs) == (text, [], [])


def test_a_call_after_a_closed_fence_is_a_call():
    assert Outcome(CHAT, CHAT, Said(list(f"```\nx\n```\nIt's `x`. {QWEN}"))).calls == [("Run", {"cmd": "ls"})]


@pytest.mark.parametrize("value", ["  two\n\nlines\n", "a</parameter>b", "123", "null", '{"a": 1}', "x &amp; <y>"])
def test_a_value_between_tags_is_kept_exactly(value):
    assert Outcome(CHAT, CHAT, Said(list(QWEN.replace("ls", value)))).calls == [("Run", {"cmd": value})]


@pytest.mark.parametrize(
    "setting", [{"target": Target()}, {"target": unrepaired()}, {"fields": {"tool_choice": "none"}}]
)
@pytest.mark.parametrize("provider", PROTOCOLS)
def test_nothing_is_read_from_the_vendor_nor_when_repair_or_calls_are_off(provider, setting):
    seen = Outcome(CHAT, provider, Said(list(QWEN)), **setting).seen
    assert (seen.text, seen.calls) == (QWEN, [])


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_call_in_the_reasoning_counts_if_the_reply_ends_with_it(client, provider, stream):
    def calls(**said):
        return Outcome(client, provider, Said(**said), stream=stream).calls

    assert calls(reasoning=f"I will look. {MARKUPS['Kimi K2']}\n") == [("Run", ARGUMENTS)]
    assert calls(reasoning=f"Maybe {QWEN} No.") == []
    assert calls(reasoning=QWEN, text=["No need."]) == []


@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_call_that_is_also_left_in_the_text_is_one_call(client, provider):
    seen = Outcome(client, provider, Said([QWEN], ['{"cmd": "ls"}'])).seen
    assert (seen.text, seen.calls) == ("", [("Run", {"cmd": "ls"})])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "Run", "arguments": {"cmd": "a "b" c"}}</tool_call>',
        "<function=Run>\n<parameter=cmd>\nls\n<parameter=wait_ms>\n5\n</parameter>\n</function>",
        "<function=Run>\n<parameter=cmd>\nls",
    ],
)
@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_broken_markup_fails_before_any_content_and_is_text_after_some(client, provider, text):
    outcome = Outcome(client, provider, Said(list(text)))
    assert (outcome.failure.code, outcome.translator.has_content) == (BAD_TOOL_CALL, False)
    seen = Outcome(client, provider, Said(["So: ", text])).seen
    assert (seen.text, seen.calls) == (f"So: {text}", [])


@pytest.mark.parametrize("client", PROTOCOLS)
def test_text_waits_only_while_it_may_be_markup(client):
    reply = r.exchange(client, CHAT, {"tools": declaring(client, {"Run": RUN})}, THIRD_PARTY).reply(stream=True)

    def sent(text):
        return reply.feed(r.sse(r.chunk({"content": text})))

    assert b"One" in sent("One")
    assert sent("<fun") == b""
    assert b"<fun" in sent("ny>")
    assert sent("<function=Wa") == b""
    assert b"<function=Wa" in sent("lk>")
    assert b"Two" in sent("Two")
