"""`crosswire serve`: starts mitmproxy with the addon, in this process."""

import errno
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from crosswire.addon.cli import environment, trust
from crosswire.addon.cli.options import users_routes
from crosswire.addon.config.routes_file import SHIPPED
from crosswire.addon.ingress.access import is_loopback

LOOPBACK = "127.0.0.1"

_FOLDER = Path(__file__).parent


def serve(routes: Path, *, host: str, port: int, web: bool, web_port: int, more_options: Sequence[str]) -> None:
    from mitmproxy.tools.main import mitmdump, mitmweb

    options = ["-s", str(_FOLDER.with_name("main.py")), "--listen-host", host, "--listen-port", str(port)]
    options += ["--set", f"routes={routes}"]
    if routes == SHIPPED and not users_routes().exists():  # `crosswire use` may yet make the user's file.
        options += ["--set", f"later_routes={users_routes()}"]
    options += ["--set", f"ssl_verify_upstream_trusted_ca={trust.for_providers(os.environ)}"]
    if not any(option.startswith(("-m", "--mode")) for option in more_options):
        options += _mode_options(port)
    with _try_port(host, port, "--port"):
        if web:
            _try_port(LOOPBACK, web_port, "--web-port").close()
            options += ["--web-port", str(web_port)]
    os.environ.update(environment.no_proxy(os.environ))  # A company's proxy cannot reach a local provider.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if port:
        click.echo(f"The status page is at {_page_address(host, port)}")
    if web:
        mitmweb([*options, *more_options])
    else:
        mitmdump([*options, *more_options])


def _page_address(host: str, port: int) -> str:
    if host in ("", "0.0.0.0", "::"):
        host = LOOPBACK
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/"


def _mode_options(port: int) -> list[str]:
    url = environment.upstream(os.environ)
    if not url or (url.port == port and is_loopback(url.hostname or "")):
        return ["--mode", "regular"]
    address = url.netloc.rpartition("@")[2]
    options = ["--mode", f"upstream:{url.scheme}://{address}"]
    login = environment.upstream_login(url)
    if login:
        options += ["--upstream-auth", login]
    return options


def _try_port(host: str, port: int, option: str) -> socket.socket:
    """Listen on the port before mitmproxy does, to say plainly what is wrong if that fails."""
    family = socket.AF_INET
    if ":" in host:
        family = socket.AF_INET6
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"Port {port} is in use; stop the program that has it, or choose another with {option}."
        elif error.errno == errno.EACCES:
            problem = f"You may not listen on port {port}; choose another with {option}."
        else:
            problem = f"{host} is not an address of this machine; choose another with --host."
        raise click.ClickException(problem) from None
