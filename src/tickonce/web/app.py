"""Putting the app together."""

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from tickonce import Scheduler, __version__
from tickonce.web import api, controls, failures, pages, proof_api
from tickonce.web.access import Access, Authorize
from tickonce.web.counting import Background, NotingRequests
from tickonce.web.guard import Guard
from tickonce.web.receipts import Receipts
from tickonce.web.rendering import STATIC

_DESCRIPTION = """Read and control the jobs of one namespace. Jobs are defined in code: nothing here creates one.

Percent-encode job names and run ids in paths, slashes included. Times are RFC 3339, and durations are seconds."""


def create_app(
    scheduler: Scheduler, *, token: str | None = None, authorize: Authorize | None = None, read_only: bool = False
) -> FastAPI:
    """Return the dashboard and the API as an ASGI app that can be mounted under any path.

    Args:
        scheduler: Whose store and namespace to show. It need not be started, nor have any handlers.
        token: A secret that callers send as `Authorization: Bearer`, or type into the login page.
        authorize: Instead of a token, the app's own check: a plain or async function that takes the request and
            returns whether it may go on: best as the person's name, for the audit trail. It may also return a
            `Response` to send instead, or raise `HTTPException`.
        read_only: Refuse every control, and leave the buttons out.
    """
    access = Access(token, authorize, read_only)
    app = FastAPI(
        title="tickonce",
        version=__version__,
        description=_DESCRIPTION,
        docs_url=None,  # these two would load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(failures.EXPECTED, failures.respond),
    )
    app.state.scheduler, app.state.access, app.state.receipts = scheduler, access, Receipts()
    app.state.background = Background()
    app.add_middleware(NotingRequests, background=app.state.background)
    app.add_middleware(Guard, access=access)
    app.include_router(api.public)
    for router in (controls.router, proof_api.router, api.private):
        # The bearer scheme is only for the spec: the guard has already checked.
        app.include_router(router, dependencies=[Depends(HTTPBearer(auto_error=False))], responses=api.ERRORS)
    for router in pages.routers(login=token is not None):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    return app
