"""Codex asks the server to compact its history. Here the provider writes a summary, which travels in an envelope."""

from crosswire.translation import envelope
from crosswire.translation.conversation import Conversation, Text, Turn
from crosswire.translation.events import Block, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure, bad_request

_KIND = "compaction"
_ANY_ISSUER = "any"
_REQUEST = (
    "This conversation is about to be replaced by a summary, which you write now. Another model will carry on from "
    "it alone. Give the user's goals and constraints, what has been done and found, the state of any files, the "
    "exact names and values that still matter, and what remains to do. Call no tool, and reply with the summary only."
)
UNREADABLE = (
    "this history was compacted by its vendor, in a form that no other provider can read; "
    "go on with that vendor, or start a new conversation"
)


def ask_for_summary(conversation: Conversation) -> None:
    """The tools stay, since they lead the cached prefix."""
    conversation.turns.append(Turn("user", [Text(_REQUEST)]))
    conversation.choice = "none"
    conversation.chosen = None
    conversation.allowed = None


def summary_block(reply: Reply) -> Block:
    """The client throws its history away on success, so anything short of a whole summary is a failure."""
    summary = "\n\n".join(block.text for block in reply.blocks if block.kind == "text")
    if reply.ending != "finished" or not summary.strip():
        raise Failure(502, f"The provider wrote no whole summary to compact the history with (ending: {reply.ending}).")
    return Block("compaction", index=0, opaque=envelope.seal(_KIND, _ANY_ISSUER, {"summary": summary}))


def expand(blob: str | None, path: str, exchange: ExchangeState) -> str:
    if not blob or not envelope.is_ours(blob):
        raise bad_request(path, UNREADABLE)
    exchange.embedded_json.add(blob, envelope.json_within)
    content = envelope.unseal(blob, _KIND, _ANY_ISSUER) or {}
    if not isinstance(content.get("summary"), str):
        raise bad_request(path, "this compaction item is damaged")
    return introduce(content["summary"])


def introduce(summary: str) -> str:
    return f"The earlier part of this conversation was replaced by this summary:\n\n{summary}"
