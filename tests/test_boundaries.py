"""A protocol is a module: code outside it asks its `WireProtocol`, and never names it."""

import ast
import re
from pathlib import Path

import pytest

from crosswire.translation import registry

ROOT = Path(__file__).parents[1]
NAMES = "|".join(registry.PROTOCOLS)
# In any letter case, which covers the codecs' constants; then the short names, and the endpoints' paths.
PROTOCOL_WORDS = re.compile(
    rf"(?i:{NAMES})|(?<![\w.])(CHAT|RESPONSES|ANTHROPIC|MESSAGES|GEMINI)\b|/(chat/completions|responses|messages)\b"
)
MAY_NAME_ONE = re.compile(rf"translation/(codecs/|pairs/|registry\.py)|protocol/({NAMES})")
SOURCES = sorted(
    str(path.relative_to(ROOT))
    for folder in ("addon", "translation", "protocol")
    for path in (ROOT / folder).rglob("*.py")
)


def protocol_words(source):
    """Those in code. Comments and docstrings may speak of any protocol."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return [match[0] for match in PROTOCOL_WORDS.finditer(ast.unparse(tree))]


def test_only_the_codecs_the_pairs_and_the_registry_name_a_protocol():
    found = {name: protocol_words((ROOT / name).read_text()) for name in SOURCES if not MAY_NAME_ONE.match(name)}
    assert len(found) > 100
    assert {name: words for name, words in found.items() if words} == {}


@pytest.mark.parametrize(
    "source",
    [
        "if protocol == 'openai_responses': pass",
        "if wire is ANTHROPIC_MESSAGES: pass",
        "from crosswire.protocol import anthropic_messages",
        "path = base + '/chat/completions'",
    ],
)
def test_each_way_of_naming_a_protocol_is_noticed(source):
    assert protocol_words(source)


def test_every_two_protocols_have_a_pair_in_a_file_of_their_names():
    wanted = {(client, provider) for client in registry.WIRES for provider in registry.WIRES if client != provider}
    assert registry.PAIRS.keys() == wanted
    for (client, provider), pair in registry.PAIRS.items():
        assert pair.map_controls.__module__.endswith(f".{client}_to_{provider}")
