"""How each real client is started, and how a model asks it to run a command, edit a file or view an image."""

import base64
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tests.support import transcript
from tests.support.replies import Call

FOLDER = Path(__file__).parent
PLACEHOLDER = "crosswire-placeholder"
# A red square.
PICTURE = "iVBORw0KGgoAAAANSUhEUgAAABAAAAAQCAIAAACQkWg2AAAAFklEQVR42mP4z8BAEmIY1TCqYfhqAACQ+f8B8u7oVwAAAABJRU5ErkJggg=="
TASK = "Change the greeting, then look at the picture."
PATCH = "*** Begin Patch\n*** Update File: greeting.txt\n@@\n-hello world\n+goodbye world\n*** End Patch"


def call(request, name, arguments):
    """Calls the offered tool `name`, in any namespace. A string is a freeform tool's input: its one parameter."""
    offered = transcript.tools(request.protocol, request.body)
    [found] = [tool for tool in offered if tool == name or tool.endswith(f"__{name}")]
    if isinstance(arguments, str):
        [parameter] = offered[found]["properties"]
        arguments = {parameter: arguments}
    return Call(found, arguments)


@dataclass
class Agent:
    project: Path
    resume = ("--continue",)

    def run(self, proxy, *, by_base_url=False, resume=False):
        """Does the task with an empty environment and a HOME of its own, and returns what the client printed."""
        self.home.mkdir(exist_ok=True)
        [program, *_] = sorted((FOLDER / "node_modules").glob(self.program))
        arguments, variables = self.by_base_url(proxy.url) if by_base_url else ([], {self.ca_variable: str(proxy.ca)})
        variables |= {
            "PATH": f"{Path(shutil.which('node')).parent}:{os.defpath}",
            "HOME": str(self.home),
            # Set with a base URL too, so that side requests end at the offline proxy.
            "HTTPS_PROXY": proxy.url,
            "NO_PROXY": "127.0.0.1",
            **self.credentials(),
        }
        command = [program, *self.arguments(), *arguments, *(self.resume if resume else ()), TASK]
        done = subprocess.run(
            command,
            cwd=self.project,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}\n{proxy.log[-2000:]}"
        self.logged = done.stderr
        return done.stdout

    @property
    def home(self):
        return self.project.with_name("home")


class ClaudeCode(Agent):
    program = "@anthropic-ai/claude-code-*/claude"
    ca_variable = "NODE_EXTRA_CA_CERTS"

    def credentials(self):
        return {"ANTHROPIC_API_KEY": PLACEHOLDER}

    def arguments(self):
        return ["--allowedTools", "Read,Edit,Bash,NotebookEdit", "-p"]

    def by_base_url(self, url):
        return [], {"ANTHROPIC_BASE_URL": url}

    def shell(self, request, command):
        return call(request, "Bash", {"command": command})

    def read(self, request, name):
        return call(request, "Read", {"file_path": str(self.project / name)})

    view = read

    def edit(self, request):
        path = str(self.project / "greeting.txt")
        return call(request, "Edit", {"file_path": path, "old_string": "hello", "new_string": "goodbye"})


class Codex(Agent):
    """With a model that it does not know: function tools and namespaces."""

    program = ".bin/codex"
    ca_variable = "CODEX_CA_CERTIFICATE"
    model = ("-m", "third-party-model")
    resume = ("resume", "--last")

    def credentials(self):
        return {"CODEX_API_KEY": PLACEHOLDER}

    def arguments(self):
        return ["exec", "--skip-git-repo-check", "-s", "workspace-write", *self.model]

    def by_base_url(self, url):
        return ["-c", f'openai_base_url="{url}/v1"'], {}

    def shell(self, request, command):
        return call(request, "exec_command", {"cmd": command})

    def read(self, request, name):
        return self.shell(request, f"cat {name}")

    def view(self, request, name):
        return call(request, "view_image", {"path": str(self.project / name)})

    def edit(self, request):
        return self.shell(request, f"apply_patch <<'EOF'\n{PATCH}\nEOF")


class CodexGpt55(Codex):
    """A freeform `apply_patch`, and `tool_search`."""

    model = ("-m", "gpt-5.5")

    def edit(self, request):
        return call(request, "apply_patch", PATCH)


class CodexOverHttp(Codex):
    """Codex opens a WebSocket only to its built-in provider, so this one is a custom provider at the same address."""

    def arguments(self):
        provider = '{name="Custom", base_url="https://api.openai.com/v1", env_key="CODEX_API_KEY"}'
        return [*super().arguments(), "-c", 'model_provider="custom"', "-c", f"model_providers.custom={provider}"]


class CodexFromCatalogue(CodexGpt55):
    """Names no model, and so takes the first that the proxy lists."""

    model = ()


class CodexDefault(Codex):
    """Tools in an `additional_tools` item, and all work done in JavaScript, through the freeform `exec`."""

    model = ()

    def shell(self, request, command):
        return call(request, "exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")

    def view(self, request, name):
        return call(request, "exec", f"image(await tools.view_image({json.dumps({'path': str(self.project / name)})}))")

    def edit(self, request):
        return call(request, "exec", f"text(await tools.apply_patch({json.dumps(PATCH)}))")


class CodexChatGptLogin(CodexDefault):
    """Logged in with a made-up account, so that it sends zstd bodies to chatgpt.com."""

    def credentials(self):
        account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up", "chatgpt_user_id": "made-up"}
        claims = {"email": "user@example.com", "exp": 2**32, "https://api.openai.com/auth": account}
        token = "e30." + base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=") + ".unsigned"
        tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "made-up"}
        login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
        (self.home / ".codex").mkdir()
        (self.home / ".codex" / "auth.json").write_text(json.dumps(login))
        return {}


class OpenCode(Agent):
    """The key that it finds decides which protocol it speaks: here Anthropic's."""

    program = "opencode-*-*/bin/opencode"
    ca_variable = "NODE_EXTRA_CA_CERTS"
    vendor = "anthropic"

    def credentials(self):
        return {f"{self.vendor.upper()}_API_KEY": PLACEHOLDER}

    def arguments(self):
        return ["run"]

    def by_base_url(self, url):
        config = {"provider": {self.vendor: {"options": {"baseURL": f"{url}/v1"}}}}
        return [], {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}

    def shell(self, request, command):
        return call(request, "bash", {"command": command})

    def read(self, request, name):
        return call(request, "read", {"filePath": str(self.project / name)})

    view = read

    def edit(self, request):
        path = str(self.project / "greeting.txt")
        return call(request, "edit", {"filePath": path, "oldString": "hello", "newString": "goodbye"})


class OpenCodeResponses(OpenCode):
    vendor = "openai"

    def edit(self, request):
        return call(request, "apply_patch", {"patchText": PATCH})


class OpenCodeChat(OpenCode):
    vendor = "deepseek"

    def arguments(self):
        return [*super().arguments(), "-m", "deepseek/deepseek-flash"]  # For the default, OpenCode withholds images.
