"""Copied into the example project as shop/tests.py, where `manage.py test` runs it."""

from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.tasks import TaskResultStatus, default_task_backend, task
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_enqueued, task_finished, task_started
from django.test import TransactionTestCase, override_settings
from shop import tasks
from shop.models import Order

from tickonce import InvalidValue
from tickonce.contrib.django import scheduler
from tickonce.testing import Harness

START = datetime(2040, 1, 2, 12, tzinfo=UTC)
ONE, ANOTHER = lambda: 1, lambda: 2


class Tasks(TransactionTestCase):
    def setUp(self):
        self.harness = self.enterContext(Harness(scheduler, start=START))
        tasks.calls.clear()
        self.heard = []
        for signal in (task_enqueued, task_started, task_finished):
            signal.connect(self.hear)

    def hear(self, task_result, **_):
        self.heard.append(task_result)

    def test_a_call_is_a_one_shot_with_its_args_by_name(self):
        order = Order.objects.create()
        result = tasks.mark.enqueue(order.pk, status="sent")
        stored = scheduler["shop.tasks.mark"].get(result.id).args
        assert (stored["order"], stored["status"]) == (order.pk, "sent")
        self.harness.advance("1s")
        assert Order.objects.get().status == "sent"
        assert [each.status for each in self.heard] == ["READY", "RUNNING", "SUCCESSFUL"]
        last = self.heard[-1]
        assert (last.id, last.args, last.kwargs) == (result.id, [order.pk], {"status": "sent"})
        assert (last.enqueued_at, last.return_value) == (result.enqueued_at, "sent")

    def test_run_after(self):
        tasks.anything.using(run_after=START + timedelta(hours=1)).enqueue("aware")
        with override_settings(USE_TZ=False):
            tasks.anything.using(run_after=datetime(2040, 1, 2, 14)).enqueue("in Paris")
        self.harness.advance("59m")
        assert tasks.calls == []
        self.harness.advance("1m")
        assert sorted(call[0] for call in tasks.calls) == ["aware", "in Paris"]

    def test_every_kind_of_parameter_gets_what_a_direct_call_gives_it(self):
        for each, args, kwargs in [
            (tasks.anything, (1, 2, [3]), {"run": 4, "_enqueued": 5}),
            (tasks.anything, (), {"first": None}),
            (tasks.awkward, (1, 2), {"count": "not converted"}),
            (tasks.awkward, (1,), {"run": 2}),
            (tasks.decorated, (1,), {}),
        ]:
            each.call(*args, **kwargs)
            each.enqueue(*args, **kwargs)
            self.harness.advance("1s")
            assert tasks.calls.pop() == tasks.calls.pop()

    def test_a_rollback_enqueues_nothing(self):
        with transaction.atomic():
            tasks.anything.enqueue("kept")
            with transaction.atomic():
                tasks.anything.enqueue("undone")
                transaction.set_rollback(True)
        self.harness.advance("1s")
        assert tasks.calls == [("kept", (), {})]

    def test_a_job_gives_its_task_options_and_a_timetable(self):
        with self.assertLogs("django.tasks", "ERROR") as logs:
            tasks.flaky.enqueue("broken")
            self.harness.advance("1d", raise_errors=False)
        assert tasks.calls == [("broken", 1), ("broken", 2), ("", 1), ("", 2)]
        assert logs.records[0].exc_info[0] is KeyError
        failed = next(each for each in self.heard if each.status == TaskResultStatus.FAILED)
        assert failed.errors[0].exception_class is KeyError
        assert {run.job for run in scheduler.history() if "flaky" in run.job or run.job == "nightly"} == {"nightly"}

    def test_putting_a_call_off_is_no_failure(self):
        tasks.flaky.enqueue("busy")
        self.harness.advance("2m")
        assert [each.status for each in self.heard] == ["READY", "RUNNING", "RUNNING", "SUCCESSFUL"]

    def test_calls_from_before_a_task_had_a_job_still_run(self):
        scheduler["shop.tasks.flaky"].once(args={"note": "busy"})
        self.harness.advance("2m")
        assert tasks.calls == [("busy", 1), ("busy", 2)]

    def test_a_job_still_serves_as_its_task_under_another_backend(self):
        with override_settings(TASKS={"default": {"BACKEND": "django.tasks.backends.dummy.DummyBackend"}}):
            tasks.flaky.using(priority=1).enqueue("noted")
            assert [each.args for each in default_task_backend.results] == [["noted"]]

    def test_what_cannot_work_is_refused_and_nothing_is_stored(self):
        task(ONE)
        for error, words, attempt in [
            (InvalidTask, "priority", lambda: tasks.mark.using(priority=1)),
            (InvalidTask, "second task in that queue", lambda: tasks.mark.using(queue_name="emails")),
            (InvalidTask, "Two tasks are named", lambda: task(ANOTHER)),
            (NotImplementedError, "results", lambda: tasks.mark.get_result("1")),
            (TypeError, "Unsupported type", lambda: tasks.mark.enqueue(START)),
            (InvalidValue, "needs a value for 'order'", tasks.mark.enqueue),
            (InvalidValue, "Did you mean 'status'", lambda: tasks.mark.enqueue(1, statu="")),
            (InvalidValue, "takes 2 positional", lambda: tasks.mark.enqueue(1, 2, 3)),
            (InvalidValue, "both by position and by name", lambda: tasks.mark.enqueue(1, order=2)),
        ]:
            self.assertRaisesMessage(error, words, attempt)
        assert (self.heard, list(scheduler.schedules("shop.tasks.mark"))) == ([], [])
