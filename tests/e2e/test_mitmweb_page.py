"""mitmweb's page in a real browser."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.protocols import CHAT, MESSAGES, PATHS, question
from tests.support.proxy import routes_to
from tests.support.replies import Answer
from tests.support.server import STALL, Raw
from tests.support.web import Web

MARKUP = "<img src=x onerror=alert(1)> **bold**"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = routes_to(provider) | {"default_provider": CHAT}
    return start_proxy(routes, program="mitmweb")


@pytest.fixture
def page(proxy):
    """Playwright runs an event loop in this thread, so it must not outlive the test."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH.")
    web = Web(proxy)
    web.clear()
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(web.url)
        yield page
    web.set(intercept=None)


def ask(proxy, text="Hello"):
    body = question(MESSAGES, f"{CHAT}/{text}", text, stream=True) | {"top_k": 5}
    return httpx2.post(proxy.url + PATHS[MESSAGES], json=body, timeout=60)


def show(page, tab, view=None):
    page.locator(".flow-detail nav").get_by_text(tab, exact=True).click()
    if view:
        page.get_by_text("View:").click()
        page.get_by_text(view, exact=True).click()
    return page.locator(".flow-detail")


def test_an_exchange_is_read_in_the_page_and_markup_stays_text(proxy, provider, page):
    provider.script = lambda request: Answer(f"You said {MARKUP}", "Easy.")
    ask(proxy, MARKUP)
    comment = page.locator("td.col-comment")
    expect(comment).to_contain_text(f"{MARKUP} · 100 in (0 cached), 20 out")
    comment.click()
    expect(show(page, "Request")).to_contain_text(f"▶ user {MARKUP}")
    expect(show(page, "Request", "provider conversation")).to_contain_text(f"Attempt 1 of 1: {CHAT}/{MARKUP}")
    expect(show(page, "Request", "losses")).to_contain_text("top_k")
    expect(show(page, "Response")).to_contain_text(f"▶ reasoning Easy. ▶ assistant You said {MARKUP}")
    expect(show(page, "Response", "provider raw")).to_contain_text("data: [DONE]")
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_the_buttons_resume_replay_and_abort(proxy, provider, page):
    Web(proxy).set(intercept="~q")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(ask, proxy)
        page.locator("tr.intercepted td.col-path").click()
        page.get_by_role("button", name="Resume", exact=True).click()
        assert "message_stop" in reply.result().text

        provider.script = lambda request: Answer("Once more.")
        page.get_by_role("button", name="Replay", exact=True).click()
        expect(show(page, "Response")).to_contain_text("Once more.")

        reply = pool.submit(ask, proxy)
        page.locator("tr.intercepted td.col-path").click()
        page.get_by_role("button", name="Abort", exact=True).click()
        with pytest.raises(httpx2.RemoteProtocolError):
            reply.result()
    expect(page.locator("td.col-path").last).to_contain_text("❌")
    assert len(provider.requests) == 2


def test_a_live_streams_text_grows_until_it_is_aborted(proxy, provider, page):
    go_on = threading.Event()

    def script(request):
        frames = request.frames(Answer("alpha beta gamma"))
        beta = next(place for place, frame in enumerate(frames) if b"beta" in frame)
        return Raw([*frames[:beta], go_on, frames[beta], STALL])

    provider.script = script
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(ask, proxy)
        comment = page.locator("td.col-comment")
        expect(comment).to_have_text(f"{CHAT}/Hello → {CHAT}/Hello · streaming…")
        comment.click()
        pane = show(page, "Response")
        expect(pane).to_contain_text("▶ assistant alpha ■ streaming…")
        go_on.set()
        expect(pane).to_contain_text("▶ assistant alpha beta ■ streaming…")
        abort = page.get_by_role("button", name="Abort", exact=True)
        abort.click()
        with pytest.raises(httpx2.RemoteProtocolError):
            reply.result()
    expect(comment).to_contain_text("aborted")
    expect(abort).to_be_disabled()
    expect(pane).to_contain_text("▶ assistant alpha beta")


def test_a_models_name_stays_text(proxy, page):
    for model in ("<b>x", "=1+1"):
        httpx2.post(proxy.url + PATHS[CHAT], json=question(CHAT, model)).raise_for_status()
        comment = page.locator("td.col-comment").last
        expect(comment).to_contain_text(f"{model} → {CHAT}/{model} · 100 in")
        comment.click()
        expect(show(page, "Request")).to_contain_text(f"model: {model}")
        expect(show(page, "Response", "provider headers")).to_contain_text(f"Attempt 1 of 1: {CHAT}/{model}")
        expect(page.locator(".flow-table b, .contentview pre b")).to_have_count(0)


def test_a_long_request_opens_on_its_newest_turn_and_nothing_is_clipped(proxy, page):
    earlier = [{"role": "user", "content": "A line of a file.\n" * 4000}, {"role": "assistant", "content": "I see."}]
    newest = {"role": "user", "content": f"Newest: {'请找出原因并修复。' * 30} {'x' * 300}"}
    headers = {f"x-header-{number}": "value" for number in range(30)}
    httpx2.post(proxy.url + PATHS[CHAT], json={"model": "m", "messages": [*earlier, newest]}, headers=headers)
    comment = page.locator("td.col-comment")
    expect(comment).to_contain_text("no known price")
    assert comment.bounding_box()["width"] > 750
    comment.click()
    pane = show(page, "Request")
    expect(pane.get_by_text("Newest:")).to_be_in_viewport(ratio=1)
    assert pane.locator("pre").evaluate("text => text.scrollWidth <= text.clientWidth")
