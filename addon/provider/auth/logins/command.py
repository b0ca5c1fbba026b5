"""A token that the user's own program prints. The program is run directly, never through a shell."""

import asyncio
import os
import shutil
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from pathlib import Path

from crosswire.addon.provider.auth.logins import NoToken, Token
from crosswire.addon.provider.destination import TokenSource

# Neither its arguments nor what it prints are quoted, as they may hold secrets.
ADVICE = "Run `api_key_command` yourself to see why: it must print the token alone, and ask for nothing."
WAIT_SECONDS = 20.0

_MAX_BYTES = 16_384
_LIFETIME_SECONDS = 420  # Unknown. Tokens are renewed two minutes early, so the command runs every five.


def fetch(source: TokenSource) -> Token:
    output = asyncio.run(_run(source.command))
    text = output.decode("utf-8-sig", errors="replace").strip()
    if not text:
        raise NoToken("the command printed nothing")
    return Token(text, time.time() + _LIFETIME_SECONDS)


async def _run(command: tuple[str, ...]) -> bytes:
    # Not in the working folder: a cloned repository must not be able to supply the program or its script.
    home = Path.home()
    name = os.path.expanduser(command[0])
    if os.path.dirname(name):
        name = str(home / name)
    program = shutil.which(name)
    if program is None:
        raise NoToken("the command's program was not found, or may not be run")
    process = await asyncio.create_subprocess_exec(
        program, *command[1:], stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, cwd=home, start_new_session=True
    )
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            output = await _read_output(process)
            status = await process.wait()
    except TimeoutError:
        await _kill(process)
        raise NoToken(f"the command took more than {WAIT_SECONDS:g} seconds") from None
    except NoToken:
        await _kill(process)
        raise
    if status != 0:
        raise NoToken(f"the command ended with status {status}")
    return output


async def _read_output(process: Process) -> bytes:
    assert process.stdout
    try:
        await process.stdout.readexactly(_MAX_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise NoToken(f"the command printed more than {_MAX_BYTES} bytes")


async def _kill(process: Process) -> None:
    """With its children, since the program is often a script that waits for another."""
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    with suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), 1)  # Its pipe is closed only once it has been read to the end.
