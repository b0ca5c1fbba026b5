"""Keeps docs/translation.md and docs/library.md true."""

import dataclasses
import re
from pathlib import Path

import pytest

from crosswire.translation import Failure, Target
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, RESPONSES, question
from tests.support.replies import Answer
from tests.translation.asking import IMAGE, answer, ask, choosing, send, tool

DOCS = Path(__file__).parents[2] / "docs"
CLIENTS = {"Responses": RESPONSES, "Chat": CHAT, "Anthropic": MESSAGES, "Gemini": GEMINI}
URL = "https://a.example/a.pdf"
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
AUDIO = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
READ = tool(RESPONSES)
FUNCTIONS = {"functionDeclarations": [{"name": "read"}]}
# For each row, what it names: the fields of a request, or a step of its history.
ROWS = {
    RESPONSES: {
        "custom tools, namespaces, client tool search": [
            {"tools": [{"type": "custom", "name": "exec"}]},
            {"tools": [{"type": "namespace", "name": "files", "tools": [READ]}]},
            {"tools": [{"type": "tool_search", "execution": "client"}]},
        ],
        "`compaction_trigger`": [{"input": [{"role": "user", "content": "Hello"}, {"type": "compaction_trigger"}]}],
        "web search, beside other tools": [{"tools": [READ, {"type": "web_search"}]}],
        "web search alone": [{"tools": [{"type": "web_search"}]}],
        "another hosted tool, beside other tools": [{"tools": [READ, {"type": "code_interpreter"}]}],
        "`text.verbosity`, `service_tier`, image `detail`": [
            {"text": {"verbosity": "low"}},
            {"service_tier": "flex"},
            ("user", {"type": "input_image", "image_url": IMAGE.url, "detail": "low"}),
        ],
        "`allowed_tools`, JSON mode with no schema": [
            {
                "tools": [READ, tool(RESPONSES, "write")],
                "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [choosing(RESPONSES, "read")]},
            },
            {"text": {"format": {"type": "json_object"}}},
        ],
        "`truncation`, `background`, `metadata`": [
            {"truncation": "auto"},
            {"background": True},
            {"metadata": {"a": "b"}},
        ],
        "a PDF by URL": [("user", {"type": "input_file", "file_url": URL})],
        "`file_id`, audio, OpenAI's own compaction": [
            ("user", {"type": "input_file", "file_id": "file_1"}),
            ("user", AUDIO),
            {"input": [{"type": "compaction", "encrypted_content": "gAAAAABo"}]},
        ],
    },
    CHAT: {
        "custom tools": [{"tools": [{"type": "custom", "custom": {"name": "exec"}}]}],
        "`web_search_options`": [{"web_search_options": {}}],
        "`stop`": [{"stop": "END"}],
        "`verbosity`, `service_tier`, `metadata`": [
            {"verbosity": "low"},
            {"service_tier": "flex"},
            {"metadata": {"a": "b"}},
        ],
        "`seed`, penalties, `logprobs`, a participant's `name`": [
            {"seed": 1},
            {"presence_penalty": 1},
            {"logprobs": True},
            {"messages": [{"role": "user", "content": "Hello", "name": "caller"}]},
        ],
        "`n` above 1, `file_id`, audio, `functions`": [
            {"n": 2},
            ("user", {"type": "file", "file": {"file_id": "file_1"}}),
            ("user", AUDIO),
            {"functions": [{"name": "read"}]},
        ],
    },
    MESSAGES: {
        "deferred tools, late system messages": [
            {"tools": [tool(MESSAGES), tool(MESSAGES, "write", defer_loading=True)]},
            ("system", "Be brief"),
        ],
        "`stop_sequences`": [{"stop_sequences": ["END"]}],
        "web search alone": [{"tools": [SEARCH]}],
        "web search alone, with `blocked_domains`": [{"tools": [SEARCH | {"blocked_domains": ["a.example"]}]}],
        "another Anthropic-defined tool, beside other tools": [
            {"tools": [tool(MESSAGES), {"type": "bash_20250124", "name": "bash"}]}
        ],
        "`top_k`, `context_management`, `metadata.user_id`": [
            {"top_k": 5},
            {"context_management": {"edits": []}},
            {"metadata": {"user_id": "u"}},
        ],
        "a PDF by URL": [("user", {"type": "document", "source": {"type": "url", "url": URL}})],
        "a file by id, a `thread` to continue": [
            ("user", {"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
            {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
        ],
    },
    GEMINI: {
        "`stopSequences`": [{"generationConfig": {"stopSequences": ["END"]}}],
        "`googleSearch` alone": [{"tools": [{"googleSearch": {}}]}],
        "`urlContext` or `codeExecution`, beside other tools": [
            {"tools": [FUNCTIONS, {"urlContext": {}}]},
            {"tools": [FUNCTIONS, {"codeExecution": {}}]},
        ],
        "`urlContext` alone": [{"tools": [{"urlContext": {}}]}],
        "`topK`, `safetySettings`, `thinkingBudget`": [
            {"generationConfig": {"topK": 5}},
            {"safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}]},
            {"generationConfig": {"thinkingConfig": {"thinkingBudget": 2000}}},
        ],
        "a PDF by URL": [("user", {"fileData": {"mimeType": "application/pdf", "fileUri": URL}})],
        "`candidateCount` above 1, `cachedContent`, a file that Google holds, audio, video": [
            {"generationConfig": {"candidateCount": 2}},
            {"cachedContent": "cachedContents/1"},
            ("user", {"fileData": {"mimeType": "application/pdf", "fileUri": "gs://bucket/a.pdf"}}),
            ("user", {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}}),
            ("user", {"inlineData": {"mimeType": "video/mp4", "data": "AAAA"}}),
        ],
    },
}


def request_with(client, sample):
    if client == GEMINI and isinstance(sample, dict):
        return question(GEMINI, "m") | sample
    if client == GEMINI:
        return question(GEMINI, "m") | {"contents": [{"role": "user", "parts": [{"text": "Hello"}, sample[1]]}]}
    return ask(client, **sample) if isinstance(sample, dict) else ask(client, ("user", "Hello"), sample)


def fate(client, provider, sample):
    try:
        exchange = send(client, provider, request_with(client, sample), checked=False)
    except Failure:
        return "refused"
    if exchange.losses:
        return "listed"
    if exchange.request != send(client, provider, request_with(client, {}), checked=False).request:
        return "carried"
    return "dropped" if "beyond" in str(answer(exchange, provider, Answer("So END beyond"))[0]) else "enforced"


@pytest.mark.parametrize("name", CLIENTS)
def test_the_table_of_what_each_pair_carries_is_what_happens(name):
    client, text = CLIENTS[name], (DOCS / "translation.md").read_text("utf-8")
    table = text.split("## What each pair carries")[1].split("\n## ")[0]
    cells = [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith(f"| {name} |")]
    assert {feature: {tuple(fates)} for _, feature, *fates in cells} == {
        feature: {tuple(fate(client, provider, sample) for provider in ALL_PROTOCOLS) for sample in samples}
        for feature, samples in ROWS[client].items()
    }


def table_facts(name, words):
    """Of each cell of each table, what no language changes: its code, its numbers and a word that `words` gives."""
    tables = re.findall(r"(?m)(?:^\|.*\n)+", (DOCS / name).read_text("utf-8"))
    cells = [[row.strip("| ").split(" | ") for row in table.splitlines()] for table in tables]
    fact = re.compile(r"`[^`]+`|\d+(?:[.,]\d+)*")
    return [[[words.get(cell) or sorted(fact.findall(cell)) for cell in row] for row in table] for table in cells]


def test_the_chinese_page_has_the_same_tables_and_sections():
    fates = {"保留": "carried", "列出": "listed", "拒绝": "refused", "代为执行": "enforced"}
    english = table_facts("translation.md", {fate: fate for fate in fates.values()})
    assert english and table_facts("translation_CN.md", fates) == english
    pages = [(DOCS / name).read_text("utf-8") for name in ("translation.md", "translation_CN.md")]
    assert pages[0].count("\n## ") == pages[1].count("\n## ")


def test_the_librarys_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (DOCS / "library.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


def test_the_librarys_table_has_each_field_of_a_target_with_its_default():
    rows = re.findall(r"(?m)^\| `(\w+)` \| `(.+?)` \|", (DOCS / "library.md").read_text())
    assert rows == [(field.name, repr(field.default)) for field in dataclasses.fields(Target)]
