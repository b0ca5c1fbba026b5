"""Generates what a model might answer."""

from hypothesis import settings
from hypothesis import strategies as st

from tests.support.replies import Answer, Call, Usage

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)

TOOL_NAMES = ("read", "mcp__files__write")
_AWKWARD = ("data: ", "\n\n", "\r\n", "\u2028", "[DONE]", "%d%b", '"', "\\", "{", "}", "\0", "😀", "é", " ", "word ")
texts = st.lists(st.sampled_from(_AWKWARD) | st.text(max_size=4), max_size=5).map("".join)
_words = texts.map(lambda text: text if text.strip() else "")
_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**25), 10**25) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
# Providers repeat ids, leave them empty, and use characters and lengths that other providers refuse.
_ids = st.sampled_from(("call_0", "functions.read:0", "", "toolu_01A09q90qw90lq917835lq9", "c" * 70))
_calls = st.builds(Call, st.sampled_from(TOOL_NAMES), st.dictionaries(texts, _values, max_size=2), _ids)


@st.composite
def answers(draw):
    calls, cached = draw(st.lists(_calls, max_size=3)), draw(st.integers(0, 1000))
    return Answer(
        text=draw(_words),
        reasoning=draw(_words),
        signature=f"signature{draw(st.integers(0, 99)):03}",  # Gemini's must be base64.
        calls=calls,
        ending="finished" if calls else draw(st.sampled_from(("finished", "limit", "filtered"))),
        usage=Usage(cached + draw(st.integers(1, 1000)), draw(st.integers(1, 1000)), cached),
    )
