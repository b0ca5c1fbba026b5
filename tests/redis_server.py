"""A real redis-server on a free loopback port. Import the `redis_url` fixture, or use `running_redis`."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running_redis(folder, *options, port=None):
    """Yields the port."""
    if not (program := shutil.which("redis-server")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("redis-server is not installed")
    port = port or free_port()
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(folder), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 20
            while True:
                assert server.poll() is None and time.monotonic() < deadline, "redis-server did not start"
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.005)
            yield port
        finally:
            server.kill()


@pytest.fixture
def redis_url(tmp_path):
    with running_redis(tmp_path) as port:
        yield f"redis://127.0.0.1:{port}/0"
