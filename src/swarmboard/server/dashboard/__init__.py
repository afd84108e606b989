"""The dashboard: a page of plain ES modules, and the few reads that the HTTP API lacks."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarmboard.server.dashboard.reads import answer
from swarmboard.server.dashboard.tally import Tallies

STATIC = Path(__file__).parent / "static"

# Named here, as a system's own table may call a script plain text.
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# The last two make the browser refuse to turn any string into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def mount(app: Starlette) -> None:
    files = {
        file.relative_to(STATIC).as_posix(): file
        for file in STATIC.rglob("*")
        if file.suffix in _MEDIA_TYPES
    }

    def static(request: Request) -> Response:
        request.scope["swarmboard.operation"] = "dashboard"
        file = files.get(request.path_params.get("name", "index.html"))
        if file is None:
            raise HTTPException(404)
        return Response(file.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[file.suffix])

    app.state.tallies = Tallies()
    app.router.routes += [
        Route("/", static),
        Route("/static/{name:path}", static),
        Route("/ui/{name}", answer),
    ]
