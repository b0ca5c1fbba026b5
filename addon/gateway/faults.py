"""The addon fails closed: whatever is raised becomes an error that the client can be given."""

import logging

from crosswire.translation import Failure

logger = logging.getLogger(__name__)


def as_failure(error: Exception) -> Failure:
    """An exception's text may quote a prompt or a key, so only its kind and place are logged."""
    if isinstance(error, Failure):
        return error
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f"{frame.tb_frame.f_globals.get('__name__')}:{frame.tb_lineno}" if frame else "?"
    message = f"Crosswire failed with {type(error).__name__} at {place}. This is a bug; please report it."
    logger.error(message)
    return Failure(500, message)
