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

from metalearn.feedback.course import Course, PathLike, opened
from metalearn.feedback.predictions import Model
from metalearn.feedback.steps import one_blas_thread
from metalearn.feedback.web.access import MAX_UPLOAD_BYTES
from metalearn.feedback.web.app import create_app


def serve(
    course: Course | PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8765,
    base_url: str | None = None,
    model: Model = None,
    open_browser: bool = False,
) -> None:
    """Prints the instructor's link, and serves the course until Ctrl+C.

    Args:
        course: The course, or its folder.
        host: The address to listen on. By default, only this computer can connect.
        port: 0 takes any that is free.
        base_url: Where students reach the server, such as "https://example.edu/feedback".
        model: As in `predict`. It loads in the background.
        open_browser: Whether to open the instructor's link.

    Raises:
        ValueError: For a bad `port` or `base_url`.
        OSError: If it cannot listen there.
    """
    with (
        opened(course) as store,
        _listening(store, host, port, base_url=base_url, model=model) as (server, url),
    ):
        link = f"{url}/?token={store.token}"
        print(f"The instructor's link, for graders only:\n\n    {link}\n")
        if base_url:
            print(f"Students' links start with {base_url.rstrip('/')}/s/")
        print("Ctrl+C stops the server.", flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        server.run()


@contextlib.contextmanager
def _listening(course: Course, host: str, port: int, **settings: Any) -> Iterator[tuple[Any, str]]:
    """A waitress server that is ready to `run`, and its URL. `settings` are `create_app`'s."""
    with _bound(host, port) as listener, _responsive():
        app = create_app(course, **settings)
        # It warns whenever a request has to wait for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server: Any = waitress.create_server(
            app,
            sockets=[listener],
            threads=8,
            connection_limit=500,
            channel_timeout=30,
            asyncore_use_poll=True,
            max_request_body_size=MAX_UPLOAD_BYTES + 1,
        )
        name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        try:
            yield server, f"http://{f'[{name}]' if ':' in name else name}:{server.effective_port}"
        finally:
            server.task_dispatcher.shutdown()
            server.close()
            app.extensions["site"].worker.close()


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
        raise ValueError(f"The port must be from 0 to 65535, not {port}")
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
