"""Listen on an address, and serve until a signal comes."""

import os
import signal
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from marginlearn._base.errors import InputError, option_name, quoted
from marginlearn._base.files import check_writable
from marginlearn.server._app import create_app
from marginlearn.server._file import ServedFile
from marginlearn.server._guard import is_loopback


def run(
    path: Path,
    host: str,
    port: int,
    allow_edits: bool,
    device: str,
    announce: Callable[[str], None],
) -> None:
    """Serve a model or a linker. ``announce`` is given the URL, once requests will be answered."""
    os.environ["MARGINLEARN_CACHE_MB"] = "0"  # Queries are users' data, and seldom come again.
    token = _token()
    with _listener(host, port, token is not None) as listener:
        file = ServedFile(path, device)
        if allow_edits and file.loaded.is_linker:
            raise InputError(f"A linker takes no edits; leave out {option_name('allow_edits')}.")
        if allow_edits:
            check_writable(path)
        config = uvicorn.Config(
            create_app(file, host, token, allow_edits),
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        server = uvicorn.Server(config)
        # When it has finished, uvicorn passes the signal on, which by default would end in failure.
        signal.signal(signal.SIGTERM, server.handle_exit)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])


def _token() -> str | None:
    token = os.environ.get("MARGINLEARN_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError("MARGINLEARN_TOKEN cannot be sent in a header; use only printable ASCII.")
    return token or None


def _listener(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not (has_token or is_loopback(str(address[0]))):
            raise InputError(
                f"Other machines could reach {quoted(host)}; set MARGINLEARN_TOKEN to a secret "
                f"that callers must send, or leave out {option_name('host')}."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            f"Cannot listen on port {port} of {quoted(host)} ({cause}); "
            f"choose another {option_name('port')} or {option_name('host')}."
        ) from None
    # asyncio does this only for sockets of its own. Without it, each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
