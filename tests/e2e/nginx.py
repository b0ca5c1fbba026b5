"""A real nginx on loopback, in front of whatever a test puts behind it."""

import shutil
import subprocess

import pytest

from tests.support.proxy import free_port, wait_until

needs_nginx = pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")

_CONFIG = """
daemon off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    upstream behind {{ {servers} }}
    server {{
        {listen}
        location / {{ proxy_pass http://behind; {directives} }}
    }}
}}
"""


class Nginx:
    """Passes requests to the `ports`, with `directives` in its `location`. With a `certificate`, it speaks TLS."""

    def __init__(self, folder, ports, directives, certificate=None):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        listen = f"listen 127.0.0.1:{port};"
        if certificate:
            self.url = f"https://127.0.0.1:{port}"
            listen = f"listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {certificate};"
        servers = " ".join(f"server 127.0.0.1:{each} max_fails=0;" for each in ports)
        (folder / "nginx.conf").write_text(_CONFIG.format(servers=servers, listen=listen, directives=directives))
        self._folder = folder

    def __enter__(self):
        self.process = subprocess.Popen(["nginx", "-p", self._folder, "-c", "nginx.conf", "-e", "error.log"])
        try:
            wait_until((self._folder / "nginx.pid").exists, "nginx to listen")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(10)
