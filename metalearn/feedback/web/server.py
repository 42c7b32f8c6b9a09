"""Running the app on a production server."""

import contextlib
import errno
import logging
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from typing import Any

import waitress

from metalearn.errors import InputError
from metalearn.feedback.web.access import MAX_UPLOAD_BYTES
from metalearn.feedback.web.app import create_app
from metalearn.feedback.workflow import Course, PathLike, opened
from metalearn.feedback.workflow.exporting import checked_base_url
from metalearn.feedback.workflow.models import ModelSource, one_blas_thread
from metalearn.feedback.workflow.rubrics import question_ids

_MAX_CONNECTIONS = 500  # Windows can watch 512 sockets at once.
_FILES_A_CONNECTION = 3  # Its socket, and a temporary file each for a long request and reply.
_OTHER_FILES = 64  # The database and its log in each thread, the caches, the model and imports.


def serve(
    course: Course | PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8765,
    base_url: str | None = None,
    model: ModelSource = None,
    open_browser: bool = False,
) -> None:
    """Prints the instructor's link, and serves the course until Ctrl+C.

    Args:
        course: The course, or its folder. If that has none, an empty one is made there.
        host: The address to listen on. By default, only this computer can connect.
        port: 0 takes any that is free.
        base_url: Where students reach the server, such as "https://example.edu/feedback".
        model: As in `predict`. It loads in the background.
        open_browser: Whether to open the instructor's link.

    Raises:
        InputError: For a bad `port` or `base_url`.
        OSError: If it cannot listen there.
    """
    base_url = checked_base_url(base_url)
    with _bound(host, port) as listener, opened(course, create=True) as course, _responsive():
        app = create_app(course, base_url=base_url, model=model)
        with contextlib.closing(app.extensions["site"].worker), _server(app, listener) as server:
            link = f"{_local_address(host, server.effective_port)}/?token={course.token}"
            if not question_ids(course):
                print(f"The course in {course.path} is empty. Import work on its first page.")
            print(f"The instructor's link, for graders only:\n\n    {link}\n")
            if base_url:
                print(f"From other computers:\n\n    {base_url}/?token={course.token}\n")
                print(f"Students' links start with {base_url}/s/")
            print("Ctrl+C stops the server.", flush=True)
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            server.run()


def connection_limit() -> int:
    """How many connections the process has files for, once it has asked the system for more.

    macOS starts a process with 256 files. Further connections wait their turn.
    """
    if sys.platform == "win32":
        return _MAX_CONNECTIONS
    import resource

    wanted = _OTHER_FILES + _FILES_A_CONNECTION * _MAX_CONNECTIONS
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if allowed == resource.RLIM_INFINITY or allowed >= wanted:
        return _MAX_CONNECTIONS
    asked = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (asked, most))
        allowed = asked
    if allowed < 2 * _OTHER_FILES:
        raise OSError(
            f"This process may open only {allowed} files, and the server needs "
            f"{2 * _OTHER_FILES}. Raise the limit with `ulimit -n`."
        )
    return (allowed - _OTHER_FILES) // _FILES_A_CONNECTION


def _local_address(host: str, port: int) -> str:
    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


@contextlib.contextmanager
def _server(app: Any, listener: socket.socket) -> Iterator[Any]:
    # It warns whenever a request has to wait for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server: Any = waitress.create_server(
        app,
        sockets=[listener],
        threads=8,
        connection_limit=connection_limit(),
        channel_timeout=30,
        asyncore_use_poll=True,
        max_request_body_size=MAX_UPLOAD_BYTES + 1,
    )
    try:
        yield server
    finally:
        server.task_dispatcher.shutdown()
        server.close()


@contextlib.contextmanager
def _responsive() -> Iterator[None]:
    """Keeps the model's thread from holding up the requests."""
    interval = sys.getswitchinterval()
    # After each query, a request waits this long for the interpreter. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    try:
        with one_blas_thread():
            yield
    finally:
        sys.setswitchinterval(interval)


def _bound(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"The port must be from 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"Port {port} is in use. Choose another, or 0 for any that is free."
        else:
            known = error.errno and error.errno > 0
            reason = os.strerror(error.errno or 0) if known else "there is no such address"
            problem = f"Cannot listen on {host}, port {port}: {reason}"
        raise OSError(problem) from error
