"""The types are tight enough for mypy to report a misspelt field, or one protocol's reader in another's codec."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CODECS = "crosswire/translation/codecs"
# A file, a piece of it, the same with a mistake, and what mypy's error must mention.
MISTAKES = [
    ("request_writer.py", '"tool_use_id": result.call_id', '"tool_use_id": "", "tool_use_idd": 42', "tool_use_idd"),
    ("reply_writer.py", '"stop_reason": None,', '"stop_reason": None, "stop_raisin": 7,', "stop_raisin"),
    ("editor.py", '"budget_tokens", to=', '"budget_tokkens", to=', "budget_tokkens"),
    (
        "wire_protocol.py",
        "return request_reader.read(",
        "from ..openai_responses.request_reader import read; return read(",
        "openai_responses.Request",
    ),
]


@pytest.mark.package
def test_mypy_reports_each_mistake(tmp_path):
    for package in ("protocol", "translation"):
        shutil.copytree(ROOT / package, tmp_path / "crosswire" / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name, right, wrong, _ in MISTAKES:
        file = tmp_path / CODECS / "anthropic_messages" / name
        source = file.read_text()
        assert right in source
        file.write_text(source.replace(right, wrong, 1))

    module = "crosswire.translation.codecs.anthropic_messages.wire_protocol"
    command = [sys.executable, "-m", "mypy", "--strict", "-m", module]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    errors = [line for line in report.splitlines() if ": error:" in line]
    for name, _, _, mention in MISTAKES:
        assert any(f"anthropic_messages/{name}:" in error and mention in error for error in errors), report
