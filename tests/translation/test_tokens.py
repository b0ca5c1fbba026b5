"""The local estimate, against what providers really counted."""

import base64
import gzip
import json
import random
import re
from pathlib import Path

import pytest

from crosswire.translation.registry import WIRES
from crosswire.translation.rules.tokens import estimate_text
from tests.support.protocols import MESSAGES, PROTOCOLS, RESPONSES
from tests.translation.asking import File, ask

ROOT = Path(__file__).parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"
# With these the provider also counts text that is not in the request.
UNSEEN = (
    "previous_response_id",
    "conversation",
    "mcp_servers",
    "container",
    "web_search_options",
    "context_management",
)
MEDIA = re.compile(
    r'"type": "(image|image_url|input_image|document|document_url|file|input_file|input_audio|video_url)"'
)
OPAQUE = re.compile(r'"(signature|encrypted_content|thought_signature|data)": "[^"]{50}')
NOISE = base64.b64encode(random.Random(1).randbytes(3000)).decode()


def reported(exchange):
    def most(name):
        return max(map(int, re.findall(rf'"{name}":\s*(\d+)', exchange["body"])), default=0)

    if "/messages" in exchange["path"]:
        return most("input_tokens") + most("cache_read_input_tokens") + most("cache_creation_input_tokens")
    return most("prompt_tokens") or most("input_tokens")


def protocol_of(corpus, exchange):
    if corpus != "auxiliary":
        return corpus
    return MESSAGES if "messages" in exchange["request"] else RESPONSES


@pytest.fixture(scope="module")
def samples():
    """(kind, counted, estimated) for each recorded request that holds all that was counted."""
    if not CORPUS.is_dir():
        pytest.skip("the recorded traffic in ../shared/corpus is absent")
    found = []
    for name in (*PROTOCOLS, "auxiliary"):
        for line in filter(None, gzip.decompress((CORPUS / f"{name}.jsonl.gz").read_bytes()).split(b"\n")):
            exchange = json.loads(line)
            if not (request := exchange["request"]) or exchange["status"] != 200 or any(map(request.get, UNSEEN)):
                continue
            hosted = any(tool.get("type") not in (None, "function", "custom") for tool in request.get("tools") or ())
            if not hosted and '"executed_tools"' not in exchange["body"] and (counted := reported(exchange)):
                text = json.dumps(request)
                kind = "media" if MEDIA.search(text) else "opaque" if OPAQUE.search(text) else "text"
                found.append((kind, counted, WIRES[protocol_of(name, exchange)].estimate_tokens(request)))
    return found


GROUPS = {
    "All": lambda kind, counted: True,
    "Text and tools, under 1,000 tokens": lambda kind, counted: kind == "text" and counted < 1000,
    "Text and tools, 1,000 or more": lambda kind, counted: kind == "text" and counted >= 1000,
    "With opaque reasoning": lambda kind, counted: kind == "opaque",
    "With images or files": lambda kind, counted: kind == "media",
}


def row(group, samples):
    pairs = [(counted, estimated) for kind, counted, estimated in samples if GROUPS[group](kind, counted)]
    ratios = sorted(estimated / counted for counted, estimated in pairs)
    spread = [f"{ratios[int(share * (len(ratios) - 1))]:.2f}" for share in (0.05, 0.5, 0.95)]
    excess = sorted(estimated - counted for counted, estimated in pairs)[len(pairs) // 2]
    low = sum(ratio < 1 for ratio in ratios)
    return f"| {group} | {len(pairs):,} | {low} | {' | '.join(spread)} | {excess:,} |"


def test_the_estimate_is_seldom_low_and_on_long_text_is_not_wild(samples):
    assert len(samples) > 1000
    assert sum(estimated < counted for _, counted, estimated in samples) < 0.03 * len(samples)
    long = [estimated / counted for kind, counted, estimated in samples if kind != "media" and counted >= 1000]
    assert sum(1 <= ratio < 3 for ratio in long) > 0.8 * len(long)


@pytest.mark.parametrize("group", GROUPS)
def test_the_documented_error_is_the_measured_one(samples, group):
    assert row(group, samples) in (ROOT / "docs" / "translation.md").read_text().splitlines()


# What the tokenisers of XLM-RoBERTa (multilingual) and SmolLM2 (English) make of these.
@pytest.mark.parametrize(
    ("text", "multilingual", "english"),
    [
        ("请阅读这个文件，然后告诉我测试为什么失败。如果需要，可以修改代码并重新运行。", 22, 61),  # noqa: RUF001
        ("このファイルを読んで、テストが失敗する理由を教えてください。", 12, 52),
        ("이 파일을 읽고 테스트가 실패하는 이유를 알려 주세요.", 13, 62),
        (NOISE, 3039, 3222),
    ],
    ids=["Chinese", "Japanese", "Korean", "base64"],
)
def test_dense_text_is_counted_above_a_multilingual_tokeniser_and_not_far_above_the_worst(text, multilingual, english):
    assert multilingual < estimate_text(text) < 1.1 * english


def test_a_blob_counts_for_the_reasoning_in_it_not_for_its_ciphertext():
    def added(protocol, spell):
        estimate = WIRES[protocol].estimate_tokens
        return estimate(ask(protocol, spell(NOISE))) - estimate(ask(protocol, spell("")))

    assert added(RESPONSES, lambda blob: {"type": "reasoning", "encrypted_content": blob}) == 1000
    assert added(MESSAGES, lambda blob: ("assistant", {"type": "redacted_thinking", "data": blob})) == 1000
    assert added(MESSAGES, lambda text: ("user", {"type": "document", "source": {"type": "text", "data": text}})) > 3000


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_image_costs_the_same_however_many_bytes_it_has(protocol):
    small, large = (ask(protocol, ("user", File("image/png", NOISE * times))) for times in (1, 200))
    assert WIRES[protocol].estimate_tokens(small) == WIRES[protocol].estimate_tokens(large) < 3000


@pytest.mark.parametrize("length", [10, 90, 100, 4_100, 50_000])
def test_the_estimate_of_a_text_grows_exactly_with_its_length(length):
    assert estimate_text("A" * length) == length * 13 // 10
