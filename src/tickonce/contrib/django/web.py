"""The dashboard among a project's URLs, behind the admin's login."""

from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.contrib.admin.views.decorators import staff_member_required
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, re_path
from django.views.decorators.csrf import csrf_exempt

from tickonce.contrib.django.project import project_scheduler

if TYPE_CHECKING:
    from tickonce.web.embedding import Embedded


def dashboard(*, read_only: bool = False, permission: str | None = None) -> tuple[list[URLPattern], str, str]:
    """Return URLs for `path("ops/jobs/", dashboard())`. Any active staff user may use them.

    Args:
        read_only: Refuse every control, and leave the buttons out.
        permission: One that they must have too, such as "shop.operate_jobs".
    """

    @csrf_exempt  # the dashboard refuses writes from other origins itself, and has none of Django's tokens to send
    @staff_member_required
    def page(request: HttpRequest, route: str = "") -> HttpResponse:
        user: Any = request.user
        verdict = (permission is None or user.has_perm(permission)) and (str(user.get_username()) or True)
        stream: Any = request
        reply = _embedded(read_only).reply(request.META, request.path, route, stream, verdict)
        return HttpResponse(reply.body, status=reply.status, headers=dict(reply.headers))

    # Under ATOMIC_REQUESTS on SQLite, the request's transaction would lock the store out of a database that they share.
    for alias in settings.DATABASES:
        non_atomic_requests(using=alias)(page)
    return [re_path(r"^$", page, name="overview"), re_path(r"^(?P<route>.+)$", page)], "tickonce", "tickonce"


@cache
def _embedded(read_only: bool) -> "Embedded":
    """Made at the first request, since every management command loads the URLs, and FastAPI is slow to import."""
    from tickonce.web.embedding import Embedded

    return Embedded(project_scheduler(), read_only=read_only)
