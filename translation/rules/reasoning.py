"""Reasoning controls between Anthropic and OpenAI, and who may be shown reasoning state."""

from crosswire.protocol import Json
from crosswire.protocol import anthropic_messages as anthropic
from crosswire.translation import envelope
from crosswire.translation.exchange_state import ExchangeState

FOREIGN = "reasoning is replayed only to the provider that issued it"
_EFFORT_BELOW_BUDGET = ((2_048, "low"), (8_192, "medium"), (32_768, "high"))


def ask_anthropic(body: Json, effort: str | None, summary: str | None, path: str, exchange: ExchangeState) -> None:
    if effort in ("none", "minimal"):
        body["thinking"] = {"type": "disabled"}
        return
    if effort in ("low", "medium", "high", "xhigh", "max"):
        body.setdefault("output_config", {})["effort"] = effort
    elif effort:
        exchange.losses.add(path, "Anthropic has no such effort")
    if summary in ("auto", "concise", "detailed"):
        body["thinking"] = {"type": "adaptive", "display": "summarized"}


def effort_for_openai(
    thinking: anthropic.ThinkingConfig | None, effort: str | None, exchange: ExchangeState
) -> str | None:
    if thinking and thinking["type"] == "disabled":
        return "none"
    if thinking and thinking["type"] not in ("enabled", "adaptive"):
        exchange.losses.add("thinking.type", "OpenAI has no such way of thinking")
    budget = thinking.get("budget_tokens") if thinking else None
    if budget is None:
        return effort
    if effort:
        exchange.losses.add("thinking.budget_tokens", "the budget was ignored, since an effort is given too")
        return effort
    effort = next((level for limit, level in _EFFORT_BELOW_BUDGET if budget < limit), "xhigh")
    exchange.losses.add("thinking.budget_tokens", f"the budget became the effort {effort}")
    return effort


def replayable(blob: str | None, native: Json, path: str, exchange: ExchangeState) -> Json | None:
    """The state to send for a piece of reasoning in the history. `native` is that piece as the client sent it."""
    if blob and envelope.is_ours(blob):
        state = envelope.unseal(blob, exchange.provider, exchange.target.issuer)
    else:
        state = native if exchange.client == exchange.provider else None
    if state is None:
        exchange.losses.add(path, FOREIGN)
    return state
