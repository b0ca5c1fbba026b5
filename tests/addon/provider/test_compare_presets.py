import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "scripts" / "compare_presets.py"


def test_only_real_differences_are_printed(tmp_path):
    entry = {"litellm_provider": "zai", "mode": "chat"}
    table = {
        "zai/glm-4.7": entry | {"max_output_tokens": 128_000, "supports_vision": True},
        "zai/glm-5": entry | {"max_output_tokens": 8192},
        "other/m": entry | {"litellm_provider": "other"},
    }
    (tmp_path / "table.json").write_text(json.dumps(table))
    printed = subprocess.check_output([sys.executable, SCRIPT, tmp_path / "table.json"], text=True)
    assert printed.splitlines() == [
        "glm glm-4.7: images is False here and True in LiteLLM",
        "glm glm-5: max_output_tokens is 131072 here and 8192 in LiteLLM",
        "2 differences in 2 models",
    ]
