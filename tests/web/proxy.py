"""A real nginx with the shipped configuration, and a site that is not the gateway."""

import os
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from deploy.stack.server import Server, listening

SHIPPED = Path(__file__).parents[2] / "deploy" / "nginx.conf"


class Nginx(Server):
    """In front of the gateway on `upstream`. Unless `shipped`, it has a bare `proxy_pass`."""

    def __init__(self, directory, upstream, shipped=True):
        super().__init__(directory, None)
        self.address = f"http://127.0.0.1:{self.port}"
        rules = (
            SHIPPED.read_text() if shipped else "location / { proxy_pass http://127.0.0.1:8000; }"
        )
        self._rules = rules.replace("127.0.0.1:8000", f"127.0.0.1:{upstream}")

    def prepare(self):
        nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        assert nginx, "these tests need nginx"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.directory / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
            f"http {{ access_log off; {' '.join(f'{kind}_temp_path {kind};' for kind in kinds)}\n"
            f"server {{ listen 127.0.0.1:{self.port};\n{self._rules}\n}} }}\n"
        )
        return [nginx, "-p", str(self.directory), "-c", "nginx.conf"]

    def ready(self):
        return listening(self.port)


class _Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def another_site():
    """The address of a blank page."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Blank) as server:
        Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
