"""The `serve` command."""

import socket
import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import uvicorn

from tallybayes.errors import InputError
from tallybayes.validation import validate_integer
lazy from tallybayes.web.app import create_app, render_first_example

LOOPBACK_ADDRESS = "127.0.0.1"

_SHUTDOWN_TIMEOUT_SECONDS = 1


def serve(*, port: int = 8765, no_browser: bool = False) -> None:
    """Ask every question on a local page, with no syntax to learn.

    Example: tallybayes serve --port 8000

    The page works offline, and only this machine can reach it. Ctrl-C stops it.

    Args:
        port: The port on 127.0.0.1. With 0, any free port.
        no_browser: Print the address without opening a browser.
    """
    port = validate_integer("port", port, 0, 65535)
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        message = f"Cannot listen on port {port}: {error.strerror}. Choose another port."
        raise InputError(message, "port") from None
    with listener, TemporaryDirectory(prefix="tallybayes-") as upload_directory:
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            create_app(port, Path(upload_directory)),
            log_level="warning",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        url = f"http://{LOOPBACK_ADDRESS}:{port}/"
        print(f"tallybayes is at {url} (Ctrl-C stops it)", flush=True)
        # The first figure loads Matplotlib and its fonts, which takes about a second.
        threading.Thread(target=render_first_example, daemon=True).start()
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        uvicorn.Server(config).run([listener])
