"""What the commands say of costs."""

import re

from tests.support.command import User, client
from tests.support.protocols import CHAT
from tests.support.proxy import routes_to


def test_run_names_the_status_page_and_ends_with_what_was_used(tmp_path, confdir, provider):
    user = User(tmp_path, confdir)
    user.write_routes(routes_to(provider, {"price": {"input": 100, "output": 1000}}))
    errors = user.run("run", *client(f"{CHAT}/m")).stderr
    assert re.search(r"status page is at http://127.0.0.1:\d+/", errors)
    assert errors.endswith("Crosswire served 1 request, 100 tokens in, 20 out, 0% cache hits, $0.0300.\n")


def test_check_reports_a_budget_that_has_no_price_to_count_by(tmp_path, confdir, provider):
    user = User(tmp_path, confdir)
    routes = routes_to(provider)
    routes["providers"][CHAT]["daily_budget"] = "$5"
    user.write_routes(routes)
    assert re.findall(r"No price is known for any model at `(\w+)`", user.run("check").stdout) == [CHAT]
