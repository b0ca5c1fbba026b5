"""How the real Gemini CLI is started, and how a model asks it to do things."""

import json

from tests.e2e.clients.agents import PLACEHOLDER, Agent, call

# Its reports to Google would only end at the offline proxy, after retries.
QUIET = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}


class GeminiCli(Agent):
    program = ".bin/gemini"
    ca_variable = "NODE_EXTRA_CA_CERTS"
    resume = ("--resume=latest",)

    def settings(self):
        return {}

    def credentials(self):
        settings = self.home / ".gemini" / "settings.json"
        settings.parent.mkdir(exist_ok=True)
        login = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        settings.write_text(json.dumps(QUIET | login | self.settings()))
        return {
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_API_KEY": PLACEHOLDER,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "NO_GCE_CHECK": "true",
        }

    def arguments(self):
        return ["--yolo", "--model=gemini-3.8-flash"]

    def by_base_url(self, url):
        return [], {"GOOGLE_GEMINI_BASE_URL": url}

    def shell(self, request, command):
        return call(request, "run_shell_command", {"command": command})

    def read(self, request, name):
        return call(request, "read_file", {"file_path": str(self.project / name)})

    view = read

    def edit(self, request):
        change = {"old_string": "hello", "new_string": "goodbye", "instruction": "Say goodbye."}
        return call(request, "replace", {"file_path": str(self.project / "greeting.txt"), **change})


class GeminiCliThatGoesOn(GeminiCli):
    """After each reply it asks a model whose turn it is. That can begin a new turn, and it compresses only there."""

    def settings(self):
        return {"model": {"skipNextSpeakerCheck": False}}
