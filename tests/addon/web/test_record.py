from types import SimpleNamespace

import pytest
from mitmproxy.test import tflow

from crosswire.addon.telemetry.transcript import ProviderCall, Transcript
from crosswire.addon.web import annotate
from crosswire.addon.web.comment import with_summary
from crosswire.addon.web.trimming import surplus
from crosswire.translation import Loss
from crosswire.translation.events import Usage
from tests.support.protocols import CHAT, MESSAGES


def test_the_comment_gives_route_pair_tokens_cost_and_losses_on_one_line():
    call = ProviderCall("openai", "https://api.openai.com/v1", CHAT, "gpt-4o-2024-08-06", b"{}")
    transcript = Transcript(MESSAGES, model="claude\n", route="claude*", calls=[call], losses=[Loss("top_k", "no")])
    transcript.usage = Usage(input=10_000, output=1_000)  # At $2.50 and $10 a million.
    flow = tflow.tflow()
    annotate(flow, transcript, SimpleNamespace(secrets=()))
    assert flow.comment == (
        r"claude\n → openai/gpt-4o-2024-08-06 · 10,000 in (0 cached), 1,000 out · $0.0350 · 1 loss"
        " · route claude* · anthropic_messages → openai_chat_completions"
    )


def test_the_newest_flow_and_those_under_way_are_never_dropped():
    flows = [tflow.tflow(live=True), tflow.twebsocketflow(), tflow.ttcpflow(), tflow.tflow(live=False)]
    flows[1].live = flows[2].live = False
    assert surplus(flows, most_flows=10, most_bytes=1) == flows[1:3]
    assert surplus(flows, most_flows=4, most_bytes=1000) == []


@pytest.mark.parametrize(
    ("comment", "renewed"),
    [
        ("", "m · 2 out"),
        ("m · 1 out · $1", "m · 2 out"),
        ("Odd: m · 1 out · $1!", "Odd: m · 2 out!"),
        ("m · Odd · 1 out", "m · 2 out · Odd"),
        ("Only mine", "Only mine"),
    ],
)
def test_a_comments_figures_are_renewed_and_its_note_stays(comment, renewed):
    assert with_summary(comment, "m · 2 out", ["m · 1 out · $1"]) == renewed
