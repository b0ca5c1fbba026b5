"""The proxy variables: those that we inherit, those that we hand on, and how each shell sets them."""

import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import SplitResult, unquote, urlsplit

import click

from crosswire.addon.config import Config
from crosswire.addon.config.resolved import VENDOR_HOSTS

# Once HTTPS_PROXY names Crosswire, this remembers what it named before.
UPSTREAM = "CROSSWIRE_UPSTREAM_PROXY"

_PROXY_VARIABLES = (UPSTREAM, "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")  # The first one set wins.


def _set_in_sh(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def _set_in_fish(name: str, value: str) -> str:
    escaped = re.sub(r"['\\]", r"\\\g<0>", value)
    return f"set -gx {name} '{escaped}'"


def _set_in_powershell(name: str, value: str) -> str:
    escaped = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", value)  # PowerShell takes curly quotes for straight ones.
    return f"$env:{name} = '{escaped}'"


SHELLS = {"sh": _set_in_sh, "fish": _set_in_fish, "powershell": _set_in_powershell}


def script(variables: Mapping[str, str], shell: str) -> str:
    return "\n".join(SHELLS[shell](name, value) for name, value in variables.items())


def usual_shell(environ: Mapping[str, str]) -> str:
    if "SHELL" not in environ and sys.platform == "win32":
        return "powershell"
    shell = environ.get("SHELL", "")
    if shell.endswith("fish"):
        return "fish"
    if shell.endswith("pwsh"):
        return "powershell"
    return "sh"


def upstream(environ: Mapping[str, str]) -> SplitResult | None:
    """The proxy that this machine needs to reach the internet."""
    names = [name for name in _PROXY_VARIABLES if environ.get(name, "").strip()]
    if not names or "*" in _no_proxy_entries(environ):
        return None
    name = names[0]
    text = environ[name].strip()
    if text.lower() == "none":
        return None
    if "://" not in text:
        text = f"http://{text}"
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise click.ClickException(
        f"Crosswire cannot go through the proxy in {name}; set {UPSTREAM} to an http:// or https:// proxy, or to none."
    )


def upstream_login(url: SplitResult) -> str | None:
    """As USER:PASSWORD."""
    if not url.username:
        return None
    return f"{unquote(url.username)}:{unquote(url.password or '')}"


def proxy_variables(config: Config, port: int, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that send a client through the proxy on `port`."""
    entries = [entry for entry in _no_proxy_entries(environ) if not _covers_a_vendor(entry, config)]
    variables = {
        **_both_cases("HTTPS_PROXY", f"http://127.0.0.1:{port}"),
        **_no_proxy_variables(entries),
        "NODE_USE_ENV_PROXY": "1",  # Node's own fetch ignores HTTPS_PROXY without it.
        UPSTREAM: "none",
    }
    outer_proxy = upstream(environ)
    if outer_proxy:
        variables[UPSTREAM] = outer_proxy.geturl()
    return variables


def no_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    """The inherited NO_PROXY, with loopback added."""
    return _no_proxy_variables(_no_proxy_entries(environ))


def _no_proxy_entries(environ: Mapping[str, str]) -> list[str]:
    both = environ.get("NO_PROXY", "") + "," + environ.get("no_proxy", "")
    return both.replace(",", " ").split()


def _no_proxy_variables(entries: list[str]) -> dict[str, str]:
    unique = dict.fromkeys([*entries, "localhost", "127.0.0.1", "::1"])
    return _both_cases("NO_PROXY", ",".join(unique))


def _both_cases(name: str, value: str) -> dict[str, str]:
    """Programs differ in which letter case they prefer. Windows does not tell the two apart."""
    if sys.platform == "win32":
        return {name: value}
    return {name: value, name.lower(): value}


def _covers_a_vendor(entry: str, config: Config) -> bool:
    """Whether some client could read this NO_PROXY entry as a reason to go around us, to a host that we decrypt."""
    ending = re.sub(r":\d+$", "", entry.lower()).lstrip("*.").rstrip(".")
    # Clients do not call a provider of the user's own by name, so an entry for its host may stay.
    provider_hosts = {urlsplit(provider.base_url).hostname for provider in config.providers.values()}
    intercepted = [host for host, _ in config.intercept if host not in provider_hosts]
    hosts = [*VENDOR_HOSTS, *intercepted]
    return any(fnmatchcase(host, f"*{ending}") or fnmatchcase(ending, host) for host in hosts)
