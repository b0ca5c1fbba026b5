"""`crosswire run`: the user's program behind its own proxy, as if nothing stood between it and the shell."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

import click

from crosswire.addon.cli import clients, environment, launch, trust
from crosswire.addon.config import Config

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run(config: Config, command: Sequence[str]) -> int:
    if not (program := shutil.which(command[0])):
        advice = "check its spelling, or install it"
        click.echo(f"crosswire: There is no program `{command[0]}` to run; {advice}.", err=True)
        return 127
    arguments, variables = clients.prepare(config, command, os.environ)
    variables |= trust.variables(os.environ)
    with launch.in_background(config.path) as (port, log):
        variables |= environment.proxy_variables(config, port, os.environ)
        click.echo(f"Crosswire routes by {config.path}, and logs to {log}", err=True)
        status = _wait_for([program, *arguments], os.environ | variables)
    if status < 0:  # Die as it did: a shell leaves a loop for Ctrl-C, but not for a status of 130.
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status


def _wait_for(command: Sequence[str], environ: Mapping[str, str]) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if not child:
            early.append(number)
        elif signal.Signals(number).name not in _FROM_KEYBOARD or not _has_the_keyboard():
            child.send_signal(number)

    for each in signal.Signals:
        if each.name in _PASSED_ON and signal.getsignal(each) != signal.SIG_IGN:  # As under nohup.
            signal.signal(each, pass_on)
    child = subprocess.Popen(command, env=environ, close_fds=False)  # Only what the shell gave us is inheritable.
    for number in early:
        child.send_signal(number)
    return child.wait()


def _has_the_keyboard() -> bool:
    """Then the terminal has signalled the child too, and a second Ctrl-C would tell most agents to quit."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
