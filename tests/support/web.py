"""mitmweb's own HTTP API, as its page uses it."""

import re

import httpx2

from tests.support.proxy import wait_until


class Web:
    def __init__(self, proxy):
        self.url = wait_until(lambda: re.search(r"http://\S+token=\w+", proxy.log), "mitmweb's address")[0]
        self.http = httpx2.Client(base_url=proxy.web_url, trust_env=False, timeout=30)
        self.http.get(self.url).raise_for_status()
        self.http.get("/updates")  # The page gets its XSRF cookie here.
        self.http.headers["x-xsrftoken"] = self.http.cookies["_mitmproxy_xsrf"]

    def flows(self):
        return self.http.get("/flows").json()

    def wait_for(self, condition, what):
        """The newest flow, once it meets the condition."""
        return wait_until(lambda: next(filter(condition, self.flows()[-1:]), None), what)

    def finished(self):
        return self.wait_for(lambda flow: flow["comment"] and "…" not in flow["comment"], "a finished flow")

    def view(self, flow, tab, name="auto"):
        shown = self.http.get(f"/flows/{flow['id']}/{tab}/content/{name}.json").json()
        assert shown["syntax_highlight"] != "error", shown["text"]
        return shown["text"]

    def act(self, flow, action):
        self.http.post(f"/flows/{flow['id']}/{action}").raise_for_status()

    def set(self, **options):
        self.http.put("/options", json=options).raise_for_status()

    def clear(self):
        self.http.post("/clear").raise_for_status()
