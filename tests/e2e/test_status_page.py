"""The status page, in a real browser."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.command import User
from tests.support.protocols import CHAT, MESSAGES, PATHS, question
from tests.support.proxy import PROVIDER_KEY, routes_to, wait_until
from tests.support.replies import Answer, Usage
from tests.support.server import Raw
from tests.support.web import Web

PRICE = {"price": {"input": 1, "output": 10}}
PROMPT = "A private question"


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = routes_to(provider, PRICE) | {"daily_budget": 1000}
    routes["routes"].append({"model": "down", "provider": MESSAGES, "fallback": {"provider": CHAT}})
    return start_proxy(routes, program="mitmweb")


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        assert os.environ.get("CI") != "true", "Chromium is not on PATH."
        pytest.skip("Chromium is not on PATH.")
    arguments = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=arguments) as browser,
    ):
        yield browser.new_page()


def ask(proxy, model, text=PROMPT, client=httpx2):
    return client.post(proxy.url + PATHS[CHAT], json=question(CHAT, model, text), timeout=60)


def test_with_no_data_it_says_so_and_loads_nothing_else(proxy, page):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    reply = page.goto(proxy.url)
    assert reply.headers["content-security-policy"].startswith("default-src 'none'; style-src 'sha256-")
    expect(page.locator("#days")).to_contain_text("No tokens have been used yet")
    expect(page.locator("#budgets")).to_contain_text("$1,000.00 left of $1,000.00")
    expect(page.locator("main")).to_have_css("display", "grid")
    assert (requests, complaints) == ([f"{proxy.url}/"], [])


def test_the_costliest_of_300_flows_is_two_clicks_away(proxy, provider, page):
    provider.script = lambda request: Answer("Hi", usage=Usage(output=9000 if request.body["model"] == "dear" else 20))
    with httpx2.Client() as client:
        for number in range(300):
            model = "dear" if number == 123 else "m"
            ask(proxy, f"{CHAT}/{model}", f"Question {number}", client)
    page.goto(Web(proxy).url)  # This logs in.
    page.goto(proxy.url)
    page.get_by_role("link", name="Cost").click()
    page.locator("#recent td a").first.click()
    expect(page.locator(".flow-detail")).to_contain_text("Question 123", timeout=30_000)


def test_names_stay_text_and_no_prompt_or_key_is_shown(proxy, page, tmp_path, confdir):
    for name in ("<b>x", "=1+1", PROVIDER_KEY):
        ask(proxy, f"{CHAT}/{name}")
    page.goto(proxy.url)
    assert PROMPT not in page.content() and PROVIDER_KEY not in page.content()
    expect(page.locator("b")).to_have_count(0)
    data = {"XDG_DATA_HOME": str(proxy.home / "data")}
    user = User(tmp_path, confdir)
    report = user.run("usage", "--routes", proxy.routes_file, "--by", "model", env=data).stdout
    for name in ("<b>x", "=1+1"):
        expect(page.locator("#recent")).to_contain_text(f"{CHAT}/{name}")
        assert f'model="{name}"' in httpx2.get(f"{proxy.url}/metrics").text
        assert f"\n{name} " in report


def test_it_shows_a_request_under_way_and_why_a_provider_is_cooling_down(proxy, provider, page):
    may_answer = Event()

    def script(request):
        if request.protocol == MESSAGES:
            return Raw([PROMPT.encode()], status=503, headers={"retry-after": "100"})
        return Raw([may_answer, *request.frames(Answer("Hi"))])

    provider.script = script
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, proxy, "down")
        wait_until(lambda: len(provider.requests) == 2, "the fallback")
        page.goto(proxy.url)
        may_answer.set()
    expect(page.locator("#under-way")).to_contain_text(f"{CHAT}/down")
    expect(page.locator("#providers")).to_contain_text(f"{MESSAGES} cooling down")
    page.reload()
    expect(page.locator("#providers")).to_contain_text("Last error: 503 from down")
    assert PROMPT not in page.content()


@pytest.mark.parametrize("headers", [{"host": "rebound.example"}, {"origin": "https://elsewhere.example"}])
def test_it_is_guarded_as_the_metrics_are(proxy, headers):
    assert [httpx2.get(proxy.url + path, headers=headers).status_code for path in ("/", "/metrics")] == [403, 403]


def test_it_is_read_only(proxy):
    assert httpx2.post(proxy.url, json={}).status_code == 405
