"""A proxy in a process of its own. It ends with this one, unless a client's background session still needs it."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from crosswire.addon.cli import environment, run_folder
from crosswire.addon.cli.launch import LOOPBACK
from crosswire.addon.store import data_folder
from crosswire.protocol import jsonio

READY = "Crosswire is ready."
CLOSING = "Crosswire served "

_LOGS_KEPT = 20


@dataclass(frozen=True)
class Proxy:
    port: int  # It takes connections at once, and they wait until the proxy is ready.
    log: Path
    folder: Path
    process: subprocess.Popen[bytes]

    def expect(self, first_request: str) -> None:
        """Give the addon's option `warm`, which is known too late for the command line. Only the first call counts."""
        assert self.process.stdin
        with suppress(OSError):  # `wait_until_ready` reports a proxy that has failed.
            os.write(self.process.stdin.fileno(), jsonio.dumps(first_request) + b"\n")

    def wait_until_ready(self) -> None:
        self.expect("")  # The proxy waits to be told.
        assert self.process.stderr
        errors = self.process.stderr.read()
        if READY.encode() not in errors:
            with self.log.open("ab") as log:
                log.write(errors)
            raise click.ClickException(f"The proxy did not start; the reason is in {self.log}.")

    def closing_line(self) -> str | None:
        """What the proxy wrote to its log as it ended. None if it is still running, or failed."""
        with suppress(OSError):
            for line in reversed(self.log.read_text(errors="replace").splitlines()):
                if line.startswith(CLOSING):
                    return line
        return None


@contextmanager
def proxy(routes: Path) -> Iterator[Proxy]:
    """Start a proxy, and do not wait for it: it takes a second, in which a client can start too."""
    environment.upstream(os.environ)  # If it is unusable, say so here and not in the log.
    started = _start(routes)
    try:
        yield started
    finally:
        _leave(started)


def _start(routes: Path) -> Proxy:
    folder = run_folder.create()
    descriptor, log = tempfile.mkstemp(".log", "proxy-", _log_folder())
    with open(descriptor, "wb") as output, socket.create_server((LOOPBACK, 0)) as listener:
        # -P keeps the working folder's modules out of a process that holds keys.
        command = [sys.executable, "-P", "-m", "crosswire.addon.cli", "serve", "--routes", str(routes), "--port", "0"]
        command += ["--", "-s", str(Path(__file__).with_name("background_addon.py"))]
        command += ["--set", f"listener={listener.fileno()}", "--set", f"run_folder={folder}"]
        listener.set_inheritable(True)
        passed = [listener.fileno()]
        if sys.platform == "win32":
            passed = []  # It has no `pass_fds`, and hands on all that is inheritable unless `close_fds` is set.
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            pass_fds=passed,
            close_fds=bool(passed),
            # Out of reach of the terminal's Ctrl-C and Ctrl-Z.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        return Proxy(listener.getsockname()[1], Path(log), folder, process)


def _leave(started: Proxy) -> None:
    process = started.process
    assert process.stdin and process.stderr
    sessions = run_folder.background_sessions(started.folder)
    process.stdin.close()
    if sessions:
        click.echo(f"Crosswire stays, as process {process.pid}, until {' and '.join(sessions)} stops.", err=True)
        return
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)  # It writes the last usage to the store.
    process.kill()
    process.wait()
    process.stderr.close()
    run_folder.remove(started.folder)  # The proxy does this, unless it failed.


def _log_folder() -> Path:
    """Make the folder, and delete the oldest logs to leave room for a new one."""
    folder = data_folder() / "logs"
    folder.mkdir(exist_ok=True)
    with suppress(OSError):  # Another run may be doing the same.
        newest_first = sorted(folder.glob("proxy-*.log"), key=os.path.getmtime, reverse=True)
        for old in newest_first[_LOGS_KEPT - 1 :]:
            old.unlink()
    return folder
