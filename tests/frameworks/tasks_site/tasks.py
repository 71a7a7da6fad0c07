"""Copied into the example project as shop/tasks.py."""

import functools
import os

from django.tasks import task
from shop.models import Order

from tickonce import Retry, daily
from tickonce.contrib.django import scheduler

calls = []


@task
def mark(order, status="paid"):
    """Set an order's status."""
    Order.objects.filter(pk=order).update(status=status)
    return status


@task(takes_context=True, queue_name="emails")
async def mark_later(context, order):
    await Order.objects.filter(pk=order).aupdate(status=f"{context.task_result.id} {context.attempt}")


@scheduler.job("apart", isolation="process")
@task
def mark_apart(order):
    Order.objects.filter(pk=order).update(status=f"parent {os.getppid()}")


@scheduler.job("nightly", daily("03:00"), retries=1, backoff="1m")
@task(takes_context=True)
def flaky(context, note=""):
    calls.append((note, context.attempt))
    if context.attempt == 1:
        raise Retry("1m") if note == "busy" else KeyError(note)


@task
def anything(first, *args, **kwargs):
    calls.append((first, args, kwargs))


@task
def awkward(first, /, run, count: int = 0):
    calls.append((first, run, count))


def supplying(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function("supplied", *args, **kwargs)

    return wrapper


@task
@supplying
def decorated(first, second):
    calls.append((first, second))
