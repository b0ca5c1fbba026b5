import base64
import fcntl
import subprocess
from contextlib import closing

import pytest

from tests.e2e.clients.agents import FOLDER, PICTURE
from tests.e2e.clients.desk import Desk


@pytest.fixture(scope="session", autouse=True)
def _installed():
    with (FOLDER / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # xdist's workers share the folder.
        if subprocess.run(["npm", "ls"], cwd=FOLDER, capture_output=True).returncode:
            flags = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "install", *flags], cwd=FOLDER, check=True)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "greeting.txt").write_text("hello world\n")
    (folder / "picture.png").write_bytes(base64.b64decode(PICTURE))
    return folder


@pytest.fixture
def desk(tmp_path, confdir):
    with closing(Desk(tmp_path, confdir)) as desk:
        yield desk
