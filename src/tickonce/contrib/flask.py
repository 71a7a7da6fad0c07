"""The dashboard as a Flask blueprint."""

from collections.abc import Callable

from flask import Blueprint, Response, current_app, request
from werkzeug import Response as AnyResponse

from tickonce import ConfigurationError, Scheduler
from tickonce.web.embedding import Embedded


def dashboard(scheduler: Scheduler, *, authorize: Callable[[], object], read_only: bool = False) -> Blueprint:
    """Return a blueprint to register under a `url_prefix`.

    Args:
        scheduler: Whose store and namespace to show.
        authorize: Called inside each request. It returns the person's name for the audit trail, a false value to
            refuse, or a response to send instead.
        read_only: Refuse every control, and leave the buttons out.
    """
    if not callable(authorize):
        raise ConfigurationError(
            f"authorize is a {type(authorize).__name__}, which cannot be called. Pass a function with no arguments."
        )
    embedded, blueprint = Embedded(scheduler, read_only=read_only), Blueprint("tickonce", __name__)

    @blueprint.route("/", methods=["GET", "POST"])
    @blueprint.route("/<path:route>", methods=["GET", "POST"], merge_slashes=False)
    def page(route: str = "") -> AnyResponse:
        verdict = current_app.ensure_sync(authorize)()
        if isinstance(verdict, AnyResponse):
            return verdict
        if isinstance(verdict, tuple):  # a view's way to refuse, as in `return "No", 403`, and yet a true value
            return current_app.make_response(verdict)
        name = verdict if isinstance(verdict, str) else bool(verdict)  # a proxy's truth may need the request's thread
        return Response(*embedded.reply(request.environ, request.root_path + request.path, route, request.stream, name))

    return blueprint
