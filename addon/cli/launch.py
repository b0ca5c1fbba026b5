"""Starts mitmproxy with the addon: in this process, or in a background process that ends with this one."""

import errno
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import click

from crosswire.addon.cli import environment, trust
from crosswire.addon.ingress.access import is_loopback
from crosswire.addon.store import data_folder

LOOPBACK = "127.0.0.1"

_FOLDER = Path(__file__).parent
_LOGS_KEPT = 20


def serve(routes: Path, *, host: str, port: int, web: bool, web_port: int, more_options: Sequence[str]) -> None:
    from mitmproxy.tools.main import mitmdump, mitmweb

    options = ["-s", str(_FOLDER.with_name("main.py")), "--listen-host", host, "--listen-port", str(port)]
    options += ["--set", f"routes={routes}"]
    options += ["--set", f"ssl_verify_upstream_trusted_ca={trust.for_providers(os.environ)}"]
    if not any(option.startswith(("-m", "--mode")) for option in more_options):
        options += _mode_options(port)
    with _try_port(host, port, "--port"):
        if web:
            _try_port(LOOPBACK, web_port, "--web-port").close()
            options += ["--web-port", str(web_port)]
    os.environ.update(environment.no_proxy(os.environ))  # A company's proxy cannot reach a local provider.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if web:
        mitmweb([*options, *more_options])
    else:
        mitmdump([*options, *more_options])


@contextmanager
def in_background(routes: Path) -> Iterator[tuple[int, Path]]:
    """Start a proxy, and yield its port and the path of its log."""
    environment.upstream(os.environ)  # If it is unusable, say so here and not in the log.
    # -P keeps the working folder's modules out of a process that holds keys.
    command = [sys.executable, "-P", "-m", "crosswire.addon.cli", "serve", "--routes", str(routes), "--port", "0"]
    descriptor, log = tempfile.mkstemp(".log", "proxy-", _log_folder())
    with (
        open(descriptor, "wb") as output,
        subprocess.Popen(
            [*command, "--", "-s", str(_FOLDER / "background_addon.py")],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            # Out of reach of the terminal's Ctrl-C and Ctrl-Z.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        ) as proxy,
    ):
        assert proxy.stdin and proxy.stderr
        try:
            errors = proxy.stderr.read()
            port = errors.rpartition(b"port=")[2].strip()
            if not port.isdigit():
                output.write(errors)
                raise click.ClickException(f"The proxy did not start; the reason is in {log}.")
            yield int(port), Path(log)
        finally:
            proxy.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                proxy.wait(10)  # It writes the last usage to the store.
            proxy.kill()


def _mode_options(port: int) -> list[str]:
    url = environment.upstream(os.environ)
    if not url or (url.port == port and is_loopback(url.hostname or "")):
        return ["--mode", "regular"]
    address = url.netloc.rpartition("@")[2]
    options = ["--mode", f"upstream:{url.scheme}://{address}"]
    if url.username:
        options += ["--upstream-auth", f"{unquote(url.username)}:{unquote(url.password or '')}"]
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


def _log_folder() -> Path:
    """Make the folder, and delete the oldest logs to leave room for a new one."""
    folder = data_folder() / "logs"
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    with suppress(OSError):  # Another run may be doing the same.
        for old in sorted(folder.glob("proxy-*.log"), key=os.path.getmtime)[: 1 - _LOGS_KEPT]:
            old.unlink()
    return folder
