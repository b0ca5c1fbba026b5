from tests.support.command import User
from tests.support.protocols import CHAT
from tests.support.proxy import routes_to
from tests.support.replies import Answer


def test_the_probe_notices_text_that_comes_all_at_once(tmp_path, confdir, provider):
    user = User(tmp_path, confdir)
    user.write_routes(routes_to(provider))
    provider.script = lambda request: Answer("1")
    done = user.run("check", f"{CHAT}/m", "--probe")
    assert done.returncode == 1
    assert "  key: ok\n  streaming: FAILED: the text did not come in pieces\n" in done.stdout
