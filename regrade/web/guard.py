"""The server's security: its response headers, and a check of each request's host, origin and token."""

from __future__ import annotations

import hmac
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wrappers import Response

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def guarded(app: WSGIApplication, token: str, port: int) -> WSGIApplication:
    """Serve `app` under /TOKEN/. A cookie would not do: browsers send those to every port of a host."""
    suffix = "" if port == 80 else f":{port}"
    hosts = {f"127.0.0.1{suffix}", f"localhost{suffix}"}

    def guard(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "").lower()
        given, slash, path = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if host not in hosts:
            reason = (
                f"This server answers only as {' or '.join(sorted(hosts))}. A tunnel must keep that port."
            )
        elif environ.get("HTTP_ORIGIN", f"http://{host}") != f"http://{host}":
            reason = "This server does not answer other sites."
        elif not hmac.compare_digest(given.encode(), token.encode()):
            reason = "Open the whole address that `regrade review --web` printed. It changes at each start."
        else:
            return app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + path}, start_response)
        return Response(reason, 403, HEADERS, mimetype="text/plain")(environ, start_response)

    return guard
