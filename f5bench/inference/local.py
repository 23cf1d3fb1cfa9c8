"""Keeping a server that listens on loopback from the pages of other sites."""

from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

_LOOPBACK = ["127.0.0.1", "localhost", "::1", "[::1]"]


def guards(host: str) -> list[Middleware]:
    """A site can point its own name at 127.0.0.1, and its requests then carry that name."""
    return [Middleware(TrustedHostMiddleware, allowed_hosts=_LOOPBACK)] if host in _LOOPBACK else []
