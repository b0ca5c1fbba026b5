"""The proxy variables: those that we inherit, those that we hand on, and how each shell sets them."""

import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import SplitResult, urlsplit

import click

from crosswire.addon.config import Config
from crosswire.addon.provider.presets import PRESETS

# Once HTTPS_PROXY names Crosswire, this remembers what it named before.
UPSTREAM = "CROSSWIRE_UPSTREAM_PROXY"

SHELLS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "fish": lambda name, value: f"set -gx {name} '" + re.sub(r"['\\]", r"\\\g<0>", value) + "'",
    # PowerShell takes curly quotes for straight ones.
    "powershell": lambda name, value: f"$env:{name} = '" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", value) + "'",
}


def script(variables: Mapping[str, str], shell: str) -> str:
    return "\n".join(SHELLS[shell](name, value) for name, value in variables.items())


def usual_shell(environ: Mapping[str, str]) -> str:
    shell = environ.get("SHELL", "pwsh" if sys.platform == "win32" else "sh")
    return "fish" if shell.endswith("fish") else "powershell" if shell.endswith("pwsh") else "sh"


def upstream(environ: Mapping[str, str]) -> SplitResult | None:
    """The proxy that this machine needs to get out."""
    names = UPSTREAM, "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"
    name = next((name for name in names if environ.get(name, "").strip()), None)
    if not name or (text := environ[name].strip()).lower() == "none" or "*" in _exempt(environ):
        return None
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise click.ClickException(
        f"Crosswire cannot go through the proxy in {name}; set {UPSTREAM} to an http:// or https:// proxy, or to none."
    )


def proxy_variables(config: Config, port: int, environ: Mapping[str, str]) -> dict[str, str]:
    for name in "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL":
        with suppress(ValueError):
            url = urlsplit(environ.get(name, ""))
            if url.hostname and url.port != port and not config.decrypts(url.hostname, url.port or 443):
                advice = "unset it, or add its host to `intercept`"
                click.echo(f"crosswire: {name} leads clients past Crosswire; {advice}.", err=True)
    outer = upstream(environ)
    return {
        **_both_cases("HTTPS_PROXY", f"http://127.0.0.1:{port}"),
        **no_proxy(environ, lambda entry: not _covers_a_vendor(entry, config)),
        "NODE_USE_ENV_PROXY": "1",  # Node's own fetch ignores HTTPS_PROXY without it.
        UPSTREAM: outer.geturl() if outer else "none",
    }


def no_proxy(environ: Mapping[str, str], keep: Callable[[str], bool] = bool) -> dict[str, str]:
    entries = *filter(keep, _exempt(environ)), "localhost", "127.0.0.1", "::1"
    return _both_cases("NO_PROXY", ",".join(dict.fromkeys(entries)))


def _both_cases(name: str, value: str) -> dict[str, str]:
    """Programs differ in which they prefer. Windows has only one."""
    return dict.fromkeys([name] if sys.platform == "win32" else [name, name.lower()], value)


def _exempt(environ: Mapping[str, str]) -> list[str]:
    return f"{environ.get('NO_PROXY', '')},{environ.get('no_proxy', '')}".replace(",", " ").split()


def _covers_a_vendor(entry: str, config: Config) -> bool:
    """By the loosest reading that a client may give it. A provider's own host is no client's vendor, so it may stay."""
    ending = re.sub(r":\d+$", "", entry.lower()).lstrip("*.").rstrip(".")
    providers = {urlsplit(provider.base_url).hostname for provider in config.providers.values()}
    hosts = ["chatgpt.com", *(host for preset in PRESETS.values() for host in preset.hosts)]
    hosts = [host for host in hosts if "*" not in host and config.decrypts(host, 443)]
    hosts += [host for host, _ in config.intercept if host not in providers]
    return any(fnmatchcase(host, f"*{ending}") or fnmatchcase(ending, host) for host in hosts)
