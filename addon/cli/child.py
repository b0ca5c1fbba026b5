"""`crosswire run`: runs a program behind its own proxy, and passes its signals and exit status through."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from crosswire.addon.cli import background, clients, environment, trust
from crosswire.addon.cli.launch import LOOPBACK
from crosswire.addon.cli.output import tell
from crosswire.addon.cli.start import Start
from crosswire.addon.config import Config
from crosswire.addon.gateway.unpriced import budget_gaps

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run(config: Config, command: Sequence[str]) -> int:
    program = shutil.which(command[0])
    if not program:
        tell(f"There is no program `{command[0]}` to run; check its spelling, or install it.")
        return 127
    trusted = trust.variables(os.environ)  # First, since it makes the CA that the proxy will use.
    with background.proxy(config.path) as proxy:
        added = trusted | environment.proxy_variables(config, proxy.port, os.environ)
        start = Start(config, program, list(command[1:]), dict(os.environ), added, proxy.folder, proxy.expect)
        clients.prepare(start)
        click.echo(f"Crosswire routes by {config.path}, and logs to {proxy.log}", err=True)
        click.echo(f"Its status page is at http://{LOOPBACK}:{proxy.port}/", err=True)
        for gap in budget_gaps(config):
            click.echo(gap, err=True)
        status = _wait_for(start, proxy)
    closing_line = proxy.closing_line()
    if closing_line:
        with suppress(OSError):  # The terminal may be gone.
            click.echo(closing_line, err=True)
    if status < 0:
        # A signal ended the program, so end by the same one. A shell leaves a loop for Ctrl-C, but not for status 130.
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status


def _wait_for(start: Start, proxy: background.Proxy) -> int:
    child: subprocess.Popen[bytes] | None = None
    early_signals: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if not child:
            early_signals.append(number)
        elif signal.Signals(number).name not in _FROM_KEYBOARD or not _is_in_foreground():
            child.send_signal(number)

    for each in signal.Signals:
        # A signal that we were told to ignore, as by nohup, must stay ignored for the program.
        if each.name in _PASSED_ON and signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, pass_on)
    # Python opens its own files as not inheritable, so the program gets only those that the shell gave us.
    child = subprocess.Popen([start.program, *start.arguments], env=start.inherited | start.added, close_fds=False)
    for number in early_signals:
        child.send_signal(number)
    try:
        proxy.wait_until_ready()
    except click.ClickException:
        child.terminate()
        child.wait()
        raise
    return child.wait()


def _is_in_foreground() -> bool:
    """If so, the terminal has signalled the child too, and a second Ctrl-C would tell most agents to quit."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
