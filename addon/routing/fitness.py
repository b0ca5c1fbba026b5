"""Whether a model can take a request whole. One that cannot is passed over while another may."""

from crosswire.translation import Exchange


class Unfit(Exception):
    """The request could be sent, but would lose content or not fit. The text says which."""


def check_content(exchange: Exchange) -> None:
    if exchange.losses.content_left_out:
        raise Unfit(exchange.losses.content_left_out)


def check_size(tokens: int, input_limit: int) -> None:
    if tokens > input_limit:
        raise Unfit(f"the prompt has about {tokens:,} tokens, and this model takes {input_limit:,}")
