"""Where a model server is, and how to reach it without traces or keys going anywhere else."""

from __future__ import annotations

import ipaddress
from typing import Any

import httpx

from regrade.errors import RegradeError

_CONNECT_SECONDS = 5


def parse_address(text: str, source: str) -> httpx.URL:
    """`source` is the flag or variable that gave the address. The text may hold a password."""
    text = text.strip()
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise RegradeError(f"{source} is not a server's address. Write it as http://HOST:PORT.")


def shown(url: httpx.URL) -> str:
    """The address without the parts that may hold credentials."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")


def is_local(url: httpx.URL) -> bool:
    try:
        address = ipaddress.ip_address(url.host)
    except ValueError:
        return f".{url.host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def client_settings(url: httpx.URL, timeout: float) -> dict[str, Any]:
    """Arguments for an httpx client."""
    return {
        "follow_redirects": False,
        "timeout": httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
        # A client with its own transport ignores the proxy variables.
        "transport": httpx.HTTPTransport() if is_local(url) else None,
        "auth": (url.username, url.password) if url.userinfo else None,
    }
