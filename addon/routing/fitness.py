"""Whether a model can take a request whole. One that cannot is passed over while another may."""

from crosswire.translation import Exchange

_MARKER_LOSSES = ("this model takes no image", "this model takes no document")  # As `rules/media.py` lists them.


class Unfit(Exception):
    """The request could be sent, but would lose content or not fit. The text says which."""


def check_content(exchange: Exchange) -> None:
    for loss in exchange.losses:
        if loss.reason in _MARKER_LOSSES:
            raise Unfit(loss.reason)


def check_size(tokens: int, input_limit: int) -> None:
    if tokens > input_limit:
        raise Unfit(f"the prompt has about {tokens:,} tokens, and this model takes {input_limit:,}")
