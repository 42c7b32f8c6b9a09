"""The command and nginx, each as a process of its own on this computer."""

import contextlib
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

from .support import PATIENCE_MS, program

MANUAL = Path(__file__).parents[4] / "docs" / "instructors" / "serving.md"

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log access.log;
    {temporary_folders}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        {location}
    }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serve_command(folder, *flags):
    """Runs `feedback serve`, and yields the instructor's links that it prints."""
    command = [sys.executable, "-m", "metalearn", "feedback", "serve", folder, "--port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            links = []
            while "Ctrl+C" not in (line := server.stdout.readline()):
                assert line, "The server stopped"
                links += re.findall(r"\S+token=\S+", line)
            yield links
        finally:
            server.terminate()
    assert server.returncode == 0


@contextlib.contextmanager
def nginx(folder, port, server_port):
    """Serves HTTPS on `port`, with the manual's own `location` block."""
    (location,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    settings = _NGINX.format(
        port=port,
        location=location.replace(":8765", f":{server_port}"),
        temporary_folders=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
    )
    folder.mkdir()
    (folder / "nginx.conf").write_text(settings)
    _make_certificate(folder)
    path = program("nginx", "/usr/sbin/nginx")
    with subprocess.Popen([path, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            deadline = time.monotonic() + PATIENCE_MS / 1000
            while not (folder / "nginx.pid").exists():  # It writes that once it listens.
                assert proxy.poll() is None, "nginx stopped"
                assert time.monotonic() < deadline
                time.sleep(0.05)
            yield
        finally:
            proxy.terminate()


def _make_certificate(folder):
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost"
    files = "-keyout key.pem -out certificate.pem"
    command = [program("openssl"), *request.split(), *files.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
