"""A Chat reply's token counts. Compatible providers each have their own names for some of them."""

from crosswire.protocol import openai_chat_completions as wire
from crosswire.translation.events import Usage


def read(usage: wire.Usage) -> Usage | None:
    """None for counts that only fill the fields."""
    prompt = usage.get("prompt_tokens") or 0
    completion = usage.get("completion_tokens") or 0
    if not prompt and not completion:
        return None
    prompt_details = usage.get("prompt_tokens_details") or {}
    completion_details = usage.get("completion_tokens_details") or {}
    cached = (
        prompt_details.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("num_cached_tokens")
        or usage.get("cached_tokens")
        or usage.get("cache_read_input_tokens")
    )
    cache_write = prompt_details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    # xAI and Gemini count reasoning in the total only.
    unlisted = max((usage.get("total_tokens") or 0) - prompt - completion, 0)
    return Usage(
        input=prompt,
        output=completion + unlisted,
        cached=cached or 0,
        cache_write=cache_write or 0,
        reasoning=completion_details.get("reasoning_tokens") or unlisted,
    )
