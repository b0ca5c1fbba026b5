"""A provider that is sent a history in place of its id cannot repeat the id, but the client's response must."""

import openai
import pytest

from tests.support.protocols import RESPONSES
from tests.support.proxy import routes_to

MODEL = f"{RESPONSES}/m"


@pytest.fixture(scope="module")
def responses(start_proxy, provider):
    proxy = start_proxy(routes_to(provider))
    return openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="any", max_retries=0).responses


def test_a_whole_response_names_the_one_before_it(responses, provider):
    first = responses.create(model=MODEL, input="One")
    second = responses.create(model=MODEL, input="Two", previous_response_id=first.id)
    assert "previous_response_id" not in provider.requests[1].body
    assert first.previous_response_id is None
    assert second.previous_response_id == first.id
    assert responses.retrieve(second.id).previous_response_id == first.id


def test_each_response_in_a_stream_names_the_one_before_it(responses):
    first = responses.create(model=MODEL, input="One")
    events = list(responses.create(model=MODEL, input="Two", previous_response_id=first.id, stream=True))
    opening = events[0].response
    last = events[-1].response
    assert opening.previous_response_id == first.id
    assert last.previous_response_id == first.id
    assert responses.retrieve(last.id).previous_response_id == first.id
