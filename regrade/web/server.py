"""The application, and the loopback server that runs it."""

from __future__ import annotations

import os
import secrets
import socket
import sys
import threading
import webbrowser
from typing import Any

from flask import Flask, Response, render_template
from werkzeug.exceptions import BadRequest, HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from regrade.console import notice
from regrade.domain import DEFINITIONS
from regrade.errors import RegradeError
from regrade.present.page.markup import environment
from regrade.store.keys import key_text
from regrade.web import browsing, labelling
from regrade.web.guard import HEADERS, guarded
from regrade.web.site import Site

_LOOPBACK = "127.0.0.1"
_MAX_REQUEST_BYTES = 1 << 20


def create_app(site: Site) -> Flask:
    app = Flask(__package__)
    app.config.update(SITE=site, MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
    app.jinja_env = environment(__package__)  # type: ignore[assignment]
    app.jinja_env.globals.update(url_for=app.url_for, site=site, definitions=DEFINITIONS, key_text=key_text)
    app.register_blueprint(labelling.views)
    app.register_blueprint(browsing.views)

    @app.get("/base.css")
    def shared_style() -> Response:
        return Response(render_template("base.css"), mimetype="text/css")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(RegradeError)
    @app.errorhandler(HTTPException)
    def error_page(error: RegradeError | HTTPException) -> tuple[str, int]:
        failure = error if isinstance(error, HTTPException) else BadRequest(str(error))
        return render_template("error.html", message=failure.description), failure.code or 500

    return app


class _SilentHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """Nothing is logged, since a request holds the token and the search text."""


def listen(site: Site, port: int = 0) -> tuple[BaseWSGIServer, str]:
    """A server that is ready to run, and its address with a new token. Port 0 is any free one."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise RegradeError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Give another --port, or none."
        ) from error
    with listener:
        port, token = listener.getsockname()[1], secrets.token_hex(20)
        app = guarded(create_app(site), token, port)
        server = make_server(
            _LOOPBACK, port, app, threaded=True, request_handler=_SilentHandler, fd=listener.fileno()
        )
    return server, f"http://{_LOOPBACK}:{port}/{token}/"


def serve(site: Site, port: int = 0, page: str = "", *, open_browser: bool = True) -> None:
    """Print the address of this page, and serve until Ctrl-C."""
    server, address = listen(site, port)
    address += page
    notice(
        "Open this address, and keep it to yourself. Each label is saved at once; Ctrl-C stops the server."
    )
    if "SSH_CONNECTION" in os.environ:
        notice(f"From your own machine, first: ssh -L {server.port}:{_LOOPBACK}:{server.port} THIS-HOST")
    print(address, flush=True)
    if open_browser and _has_screen():
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()


def _has_screen() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    on_desktop = sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ
    return on_desktop or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
