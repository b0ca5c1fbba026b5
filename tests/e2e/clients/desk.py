"""A user at a terminal, with the real clients on their PATH. The terminal is tmux, on a socket of its own."""

import json
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.e2e.clients import agents
from tests.support.command import User
from tests.support.proxy import wait_until

PROGRAMS = {
    "claude": agents.ClaudeCode.program,
    "codex": agents.Codex.program,
    "gemini": ".bin/gemini",
    "opencode": agents.OpenCode.program,
    "cline": "@cline/cli-*/bin/cline",
}
PATIENCE_SECONDS = 60


class Desk(User):
    def __init__(self, folder, confdir):
        super().__init__(folder, confdir)
        links = folder / "bin"
        links.mkdir()
        for name, pattern in PROGRAMS.items():
            for program in sorted((agents.FOLDER / "node_modules").glob(pattern))[:1]:
                (links / name).symlink_to(program)
        self.env["PATH"] = f"{links}:{Path(shutil.which('node')).parent}:{self.env['PATH']}"
        self.env["LANG"] = "C.UTF-8"
        self._sockets = tempfile.TemporaryDirectory()  # A socket's path must be short.
        self._screens = 0

    def has(self, program):
        return shutil.which(program, path=self.env["PATH"])

    def save(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def skip_claudes_welcome(self):
        trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
        self.save(".claude.json", {"hasCompletedOnboarding": True, "projects": trusted})

    def open(self, command, env=()):
        """Runs a command line in a new terminal."""
        self._screens += 1
        name = f"screen{self._screens}"
        variables = [f"{key}={value}" for key, value in (self.env | dict(env)).items()]
        script = f'{command}; echo "Exit status $?"; read _'
        shell = shlex.join(["env", "-i", "TERM=xterm-256color", *variables, "sh", "-c", script])
        self.tmux("new-session", "-d", "-s", name, "-x", "160", "-y", "60", "-c", self.project, shell)
        return Screen(self, name)

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", Path(self._sockets.name, "tmux"), *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=30).stdout

    def processes(self):
        """The command lines of all that runs with this HOME, by process id, but for the terminals themselves."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if f"HOME={self.home}".encode() in (folder / "environ").read_bytes().split(b"\0"):
                    found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
            except OSError:
                continue
        return {number: line for number, line in found.items() if not line.startswith(("tmux", "sh -c"))}

    def wait_until_nothing_runs(self):
        try:
            wait_until(lambda: not self.processes(), "every process to end", 30)
        finally:
            assert not self.processes()

    def close(self):
        self.tmux("kill-server")
        if self.processes():
            subprocess.run(["kill", "-KILL", *map(str, self.processes())], capture_output=True)
        self._sockets.cleanup()


class Screen:
    def __init__(self, desk, name):
        self._desk = desk
        self._name = name

    @property
    def text(self):
        return self._desk.tmux("capture-pane", "-p", "-J", "-t", self._name)

    def wait_for(self, pattern):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(pattern, text := self.text)):
            assert time.monotonic() < deadline and "Exit status" not in text, f"No {pattern!r} in:\n{text.rstrip()}"
            time.sleep(0.1)
        return found

    def press(self, key, *, until):
        """Clients drop keys that come just after a dialog opens, and take a quick Enter for a part of a paste."""
        for _ in range(10):
            time.sleep(0.3)
            self._desk.tmux("send-keys", "-t", self._name, key)
            for _ in range(30):
                if re.search(until, self.text):
                    return
                time.sleep(0.1)
        raise AssertionError(f"No {until!r} after {key} in:\n{self.text.rstrip()}")

    def enter(self, line, *, until):
        self._desk.tmux("send-keys", "-t", self._name, "-l", line)
        self.wait_for(re.escape(line))
        self.press("Enter", until=until)

    def quit(self):
        self.enter("/exit", until="Exit status 0")
