import pytest

from crosswire.addon.routing import fitness
from crosswire.translation import Exchange, Target, new_context
from crosswire.translation.losses import MAX_LISTED


def test_an_image_that_is_left_out_is_noticed_behind_any_number_of_other_losses():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    unknown = {f"field_{number}": 1 for number in range(MAX_LISTED + 1)}
    payload = {"model": "m", "messages": [{"role": "user", "content": [image]}], **unknown}
    exchange = Exchange("openai_chat_completions", "anthropic_messages", payload, new_context(Target(images=False)))
    with pytest.raises(fitness.Unfit, match="takes no image"):
        fitness.check_content(exchange)
