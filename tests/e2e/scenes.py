"""Replies, scripts and requests that several files of end-to-end tests use."""

import json

from tests.support import replies
from tests.support.faults import PAIRS, SENTENCE, at_once
from tests.support.outcomes import ask
from tests.support.protocols import CHAT
from tests.support.replies import Answer

WHOLE = json.dumps(replies.whole(CHAT, Answer(SENTENCE))).encode()
HTTP_REPLY = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(WHOLE), WHOLE)


def rejecting(text, message, status=400):
    """A provider's script that rejects each request with the text in it."""

    def script(request):
        if text in request.content.decode():
            return request.error(status, message)
        return Answer("Hello")

    return script


def ask_every_pair(proxy, prefix, **options):
    """The outcome for each pair of protocols, at the providers whose names have the prefix."""
    return at_once(lambda client, served: ask(proxy, client, f"{prefix}{served}/m", **options), PAIRS)


def assert_all_cancelled(provider):
    assert provider.requests
    assert all(request.abandoned.wait(5) for request in provider.requests)
