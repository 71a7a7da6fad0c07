"""The dashboard's pages, one to a module."""

from fastapi import APIRouter

from tickonce.web.pages import audit, job, overview, previews, runs, session, timeline, workers


def routers(*, login: bool) -> list[APIRouter]:
    """Return the routes of every page. An app with its own check has no login page."""
    modules = [overview, timeline, job, runs, workers, audit, previews] + [session] * login
    return [module.router for module in modules]
