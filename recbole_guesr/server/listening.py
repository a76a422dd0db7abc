"""`serve`: from a path and an address to a running server."""

import errno
import gc
import logging
import os
import socket
from pathlib import Path
from typing import Any

import uvicorn

from recbole_guesr.errors import UserError
from recbole_guesr.server.app import create_app
from recbole_guesr.server.guard import HEADERS, TOKEN_VARIABLE, is_loopback
from recbole_guesr.server.watching import Watcher

_log = logging.getLogger(__name__)


def serve(path: Path, host: str, port: int, **loading: Any) -> None:
    """Serve the file or folder at `path` until a signal ends it. `loading` is for `load`."""
    token = read_token(host)
    # A busy port is told before the slow load. A client that comes meanwhile waits for its answer.
    with listen(host, port) as listener:
        gc.freeze()  # so that the collection after a swap need not walk the libraries
        watcher = Watcher(path, **loading)
        address = f"[{host}]" if ":" in host else host
        url = f"http://{address}:{listener.getsockname()[1]}"
        _log.info("Serving %s at %s, with its docs at %s/docs", watcher.served.path, url, url)
        with watcher.watching():
            create_server(watcher, token).run([listener])


def read_token(host: str) -> str | None:
    """From the environment alone, since every user of a machine can read a command's arguments."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise UserError(
            f"--host={host} is not a loopback address, and lists reveal users' histories. Set "
            f"{TOKEN_VARIABLE} to a long secret, which clients send as `Authorization: Bearer TOKEN`."
        )
    if not (token.isascii() and token.isprintable()):
        raise UserError(f"{TOKEN_VARIABLE} should be printable ASCII, since it travels in a header.")
    return token or None


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 1 << 16:
        raise UserError(f"--port={port}: it should be from 1 to 65535, or 0 for any free port.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        flag = "port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "host"
        cause = str(error.strerror).partition(" (")[0]
        raise UserError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --{flag}.") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(watcher: Watcher, token: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(watcher, token),
        http="h11",  # httptools buffers any header, and drops the body of a client that offers HTTP/2
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",  # it would warn of each such offer
        access_log=False,  # a client may have put ids in a URL
        proxy_headers=False,
        server_header=False,
        headers=HEADERS,
        timeout_keep_alive=75,  # longer than a proxy's usual 60, so that it never reuses a closing connection
        timeout_graceful_shutdown=20,
    )
    return uvicorn.Server(config)
