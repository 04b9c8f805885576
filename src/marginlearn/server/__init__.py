"""An HTTP server over the public methods of `Model` and `Linker`. Private: use the command."""

from marginlearn.server._running import run

__all__ = ["run"]
