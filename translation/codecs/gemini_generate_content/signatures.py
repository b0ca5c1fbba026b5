"""Thought signatures. Each belongs to one part of a turn, so a piece of Gemini's reasoning state is one of:

call_signature  that of the next function call
text_signature  that of the turn's text
part            a whole signed part, in which one of Google's own tools was called or answered
"""

from crosswire.protocol import Json
from crosswire.translation.editable import Paths, without

# Gemini 3 rejects a turn whose first call is not signed, and takes this for a call that it did not make.
STAND_IN = "skip_thought_signature_validator"

_STAND_INS = (
    STAND_IN,
    "context_engineering_is_the_way_to_go",
    # Some clients encode those two, though they are valid base64 as they are.
    "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I",
    "Y29udGV4dF9lbmdpbmVlcmluZ19pc190aGVfd2F5X3RvX2dv",
)
_PATHS: Paths[str] = Paths()
_IN_EXTRA_CONTENT = ("google", "thought_signature")


def is_real(signature: object) -> bool:
    return isinstance(signature, str) and signature != "" and not signature.startswith(_STAND_INS)


def from_chat_state(state: Json) -> Json:
    """Google's Chat endpoint gives the same signatures, and a conversation may have begun there."""
    for extra_content in state.get("calls", {}).values():
        signature = _PATHS.get(extra_content, _IN_EXTRA_CONTENT)
        if is_real(signature):
            return {"call_signature": signature}
    signature = _PATHS.get(state.get("message"), _IN_EXTRA_CONTENT)
    if is_real(signature):
        return {"text_signature": signature}
    return {}


def unsigned(part: Json) -> Json:
    """The part without its signature. A call gets the stand-in."""
    if "functionCall" in part:
        return part | {"thoughtSignature": STAND_IN}
    return without(part, "thoughtSignature")
