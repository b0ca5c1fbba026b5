import pytest

from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.translation.replying import event, seen, sse


@pytest.mark.parametrize(("client", "field"), [(CHAT, "stop"), (MESSAGES, "stop_sequences")])
@pytest.mark.parametrize("fault", [sse({"error": {"message": "Overloaded"}}), b"data: {]\n\n"])
def test_a_fault_in_the_same_read_as_an_enforced_stop_does_not_spoil_the_reply(client, field, fault):
    said = sse(event("output_text.delta", delta="One END two", output_index=0, content_index=0, item_id="m"))
    assert seen(client, RESPONSES, said + fault, {field: ["END"]}).text == "One "
