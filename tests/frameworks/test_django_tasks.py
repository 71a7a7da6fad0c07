"""The backend for `django.tasks`, in a real project. Django 6 needs Python 3.12, so `.ci/versions` runs these too."""

import importlib
import shutil
from pathlib import Path

import django
import pytest

needs_tasks = pytest.mark.skipif(django.VERSION < (6,), reason="django.tasks is new in Django 6.")

TASKS = {
    "default": {
        "BACKEND": "tickonce.contrib.django.tasks.Backend",
        "QUEUES": ["default", "emails"],
        "OPTIONS": {"timeout": "1h"},
    }
}

ENQUEUE = """
import asyncio
from django.db import transaction
from shop import tasks
from shop.models import Order

first, second, third, fourth = (Order.objects.create().pk for _ in range(4))
with transaction.atomic():
    tasks.mark.enqueue(first)
with transaction.atomic():
    tasks.mark.enqueue(second)
    transaction.set_rollback(True)
tasks.mark_apart.enqueue(third)
print(asyncio.run(tasks.mark_later.aenqueue(fourth)).id)
"""
STATUSES = (
    "from shop.models import Order; print(*Order.objects.order_by('pk').values_list('status', flat=True), sep='|')"
)


@pytest.fixture
def site(project):
    project.copy("examples/django")
    shutil.copy(Path(__file__).with_name("tasks_site") / "tasks.py", project.folder / "shop")
    shutil.copy(Path(__file__).with_name("tasks_site") / "checks.py", project.folder / "shop/tests.py")
    project.append("mysite/settings.py", f"TASKS = {TASKS!r}")
    return project


def shell(site, code):
    return site.run(["python", "manage.py", "shell", "-v0", "-c", code]).strip()


@needs_tasks
def test_workers_run_what_another_process_enqueued(site, store_url, namespace, client_of):
    if store_url.startswith("sqlite"):  # the project's own database, so that the calls join its transactions
        store_url = f"sqlite:///{site.folder}/shop.db"
        site.append("mysite/settings.py", f"TICKONCE = {{'namespace': {namespace!r}}}")
    else:
        site.append("mysite/settings.py", f"TICKONCE = {{'namespace': {namespace!r}, 'store': {store_url!r}}}")
    site.run("python manage.py migrate")
    result_id = shell(site, ENQUEUE)
    client = client_of(store_url, namespace=namespace)

    def succeeded():
        return {run.job for run in client.history(status="succeeded") if not run.job.startswith("tickonce:")}

    mailer = site.start("python manage.py tickonce run --only emails")
    assert mailer.until(succeeded, "the queue's task") == {"shop.tasks.mark_later"}
    assert mailer.stop() == 0
    worker = site.start("python manage.py tickonce run")
    worker.until(lambda: succeeded() >= {"shop.tasks.mark", "apart"}, "the other tasks")
    assert worker.stop() == 0
    assert shell(site, STATUSES) == f"paid|unpaid|parent {worker.popen.pid}|{result_id} 1"
    [job] = client.jobs(["shop.tasks.mark"])
    assert (job.description, job.options["timeout"]) == ("Set an order's status.", "1h")


@needs_tasks
def test_the_command_knows_a_task_that_only_a_view_imports(site):
    site.append("mysite/settings.py", "ROOT_URLCONF = 'shop.views'")
    site.append("shop/views.py", "from django.tasks import task\n@task\ndef beside(): print('It ran.')")
    assert "It ran." in site.run("python manage.py tickonce call shop.views.beside")


@needs_tasks
def test_under_the_harness(site):
    assert "Ran 9 tests" in site.run("python manage.py test")


def test_celery_can_import_it_on_any_django():
    """Celery imports the `tasks` of every installed app."""
    assert hasattr(importlib.import_module("tickonce.contrib.django.tasks"), "Backend") == (django.VERSION >= (6,))
