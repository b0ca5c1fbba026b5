import shutil
import subprocess

import click
import pytest

from crosswire.addon.cli import environment

AWKWARD = "it's \u2019 \"a\" $(echo b) `echo c` \\' \\\\ ; *"


@pytest.mark.parametrize(("shell", "program"), [("sh", "sh"), ("fish", "fish"), ("powershell", "pwsh")])
def test_a_shell_reads_a_value_back_as_it_was(shell, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    script = environment.script({"VALUE": AWKWARD}, shell) + "\nprintenv VALUE"
    assert subprocess.run([program, "-c", script], capture_output=True, text=True).stdout == f"{AWKWARD}\n"


@pytest.mark.parametrize(
    "entry", ["*", ".com", "openai.com", "*.Anthropic.com", "api.openai.com:443", "chatgpt.com", ".gateway.example"]
)
def test_an_exemption_that_covers_a_vendor_is_dropped_and_the_others_stay(configured, entry):
    inherited = {"NO_PROXY": f".corp.example, {entry}", "no_proxy": "10.0.0.0/8"}
    variables = environment.proxy_variables(configured(intercept=["llm.gateway.example"]), 1234, inherited)
    assert variables["NO_PROXY"] == variables["no_proxy"] == ".corp.example,10.0.0.0/8,localhost,127.0.0.1,::1"


@pytest.mark.parametrize(("inherited", "host"), [({}, None), ({"HTTPS_PROXY": " proxy.example:3128"}, "proxy.example")])
def test_crosswire_never_becomes_its_own_upstream(configured, inherited, host):
    for port in 1234, 5678:
        inherited = inherited | environment.proxy_variables(configured(), port, inherited)
    assert getattr(environment.upstream(inherited), "hostname", None) == host


def test_a_socks_proxy_is_refused_without_showing_its_password():
    with pytest.raises(click.ClickException, match="ALL_PROXY") as refusal:
        environment.upstream({"ALL_PROXY": "socks5://me:secret@proxy.example"})
    assert "secret" not in str(refusal.value)
