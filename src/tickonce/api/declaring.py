"""The decorators that declare jobs, on a scheduler or in a module that has none."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import singledispatch
from typing import Any, Final, Unpack

from tickonce.api.jobs import Job, Params, Result, check_timetable
from tickonce.errors import InvalidValue
from tickonce.policy.names import RESERVED, check_job_name, is_built_in
from tickonce.policy.periods import check_fits
from tickonce.registry.definitions import Definition, Pool, check_beside
from tickonce.registry.handlers import Handler
from tickonce.registry.limits import stored_limits
from tickonce.registry.options import JobOptions, read_options
from tickonce.registry.portable import Portable
from tickonce.run import Run
from tickonce.timetables import Timetable
from tickonce.values.checks import shown, suggest
from tickonce.values.machine import obstacle_to_processes

_FOR_STEPS: Final[JobOptions] = {"missed": "all", "once_per": None, "lookback": None, "spread": None}
_IN_WORKER: Final[JobOptions] = {"isolation": None, "max_memory": None}


class Declarer(ABC):
    """What `Scheduler` and `Jobs` share."""

    _defaults: JobOptions = {}  # noqa: RUF012 (never changed in place)

    @abstractmethod
    def _add(self, job: Job[..., Any]) -> None: ...

    def _with_defaults(self, options: JobOptions) -> JobOptions:
        """A group's defaults for timetables say nothing about a step."""
        return self._defaults | (_FOR_STEPS if options.get("after") else {}) | options

    def job(
        self, name: str, timetable: Timetable | None = None, **options: Unpack[JobOptions]
    ) -> Callable[[Callable[Params, Result]], Job[Params, Result]]:
        """Decorate a function as a job. With no timetable, it runs when it is scheduled or triggered.

        A `def` runs on a thread and an `async def` on the event loop. It gets the `Run` if it has a parameter named
        `run`, and its args as keywords, converted to their annotated types.
        """
        if callable(name):
            raise InvalidValue('A job needs a name that outlives its function. Write @scheduler.job("name", ...).')
        define = definer(name, timetable, self._with_defaults(options))

        def declare(function: Callable[Params, Result]) -> Job[Params, Result]:
            self._add(job := job_for(function, define))
            return job

        return declare

    def command(
        self,
        name: str,
        argv: Sequence[str | os.PathLike[str]],
        timetable: Timetable | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        **options: Unpack[JobOptions],
    ) -> Job[[Run], None]:
        """Declare a job that runs a program, with no shell. A status other than 0 fails the run.

        `env` is added to this process's environment, along with `TICKONCE_RUN_ID`.
        """
        words, variables = _check_argv(argv), _check_env(env or {})
        if not isinstance(cwd, str | os.PathLike | None) or not isinstance(stdin, str | None):
            raise InvalidValue(f"cwd={shown(cwd)} must be a path, and stdin={shown(stdin)} must be text.")
        folder = None if cwd is None else os.fspath(cwd)

        def command(run: Run) -> None:
            from tickonce.worker.runners.commands import run_command

            run_command(run, words, folder, variables, stdin)

        if options.get("isolation") or options.get("max_memory"):
            raise InvalidValue(
                "A command is a process already. Drop isolation= and max_memory=, or use `ulimit` in it."
            )
        job = Job(command, definer(name, timetable, self._with_defaults(options) | _IN_WORKER)(command, "command"))
        self._add(job)
        return job


class Jobs(Declarer):
    """A group of jobs for a module that has no scheduler. Options given here are defaults for its jobs."""

    def __init__(self, **defaults: Unpack[JobOptions]) -> None:
        definer("defaults", None, defaults)
        self._defaults = defaults
        self.declared: dict[str, Job[..., Any]] = {}
        self.adopters: list[Callable[[Job[..., Any]], None]] = []
        """One for each scheduler that includes the group."""

    def _add(self, job: Job[..., Any]) -> None:
        if job.name in self.declared:
            raise declared_twice(job.name)
        if job.definition.after or job.definition.wait_for or job.definition.limit:
            check_beside(job.definition, {name: each.definition for name, each in self.declared.items()})
        for adopt in self.adopters:
            adopt(job)
        self.declared[job.name] = job


@singledispatch
def job_for(function: Any, define: Callable[..., Definition]) -> Job[Any, Any]:
    """An integration may register a type that stands for a function, such as Django's `Task`."""
    return Job(function, define(function, None))


def declared_twice(name: str) -> InvalidValue:
    return InvalidValue(f"A job named {name!r} is already declared. Give each job a name of its own.")


def definer(
    name: str, timetable: Timetable | None, options: JobOptions
) -> Callable[[Callable[..., Any], Pool | None], Definition]:
    """Check a declaration, and return what completes it once its function is known."""
    if is_built_in(check_job_name(name)):
        raise InvalidValue(f"The job name {name!r} starts with {RESERVED!r}, which is reserved. Choose another.")
    checked = None if timetable is None else check_timetable(timetable)
    values = read_options({"missed": "all", **options} if options.get("after") else options)
    _refuse_conflicts(name, checked, values)
    is_isolated = values.pop("isolation", None) is not None
    if "when" in values:
        values["when"] = Handler(values["when"], f"The `when` of job {name!r}")
    if limits := stored_limits(values.pop("limit", []), name):
        values["limit"], values["other_limits"] = limits[0], tuple(limits[1:])

    def define(function: Callable[..., Any], pool: Pool | None) -> Definition:
        handler = Handler(function.function if isinstance(function, Job) else function, f"Job {name!r}")
        handler.picks_args = "after" in values
        for per in (limit.per for limit in limits if limit.per and not handler.picks_args):
            if per == "run" or not handler.accepted({per: None}):
                known = [each for each in handler.parameter_names if each != "run"]
                raise InvalidValue(
                    f"Job {name!r} has a limit per {per!r}, but takes no such arg.{suggest(per, known)} "
                    f"Give its handler that parameter, and schedule it with args={{{per!r}: ...}}."
                )
        pool = pool or ("process" if is_isolated else "async" if handler.is_async else "thread")
        if pool in ("process", "command") and (obstacle := obstacle_to_processes(of_python=pool == "process")):
            raise InvalidValue(f"Job {name!r} {obstacle}")
        return Definition(
            name=name,
            handler=handler,
            pool=pool,
            timetable=checked,
            description=handler.description,
            portable=_portable(handler, values.get("when")) if pool == "process" else (),
            **values,
        )

    return define


def _refuse_conflicts(name: str, timetable: Timetable | None, values: Mapping[str, Any]) -> None:
    """Each of these options is valid by itself."""
    rules, parent = values["rules"], values.get("after")
    if rules.retries and rules.delivery == "at_most_once":
        raise InvalidValue(
            f"retries={rules.retries} would start a tick twice, which delivery='at_most_once' forbids. "
            "Drop one of them."
        )
    if "max_memory" in values and "isolation" not in values:
        raise InvalidValue("max_memory= needs isolation='process', and applies to functions only.")
    if timetable is not None:
        check_fits(name, timetable, rules)
    if parent is not None and timetable is not None:
        raise InvalidValue(f"Job {name!r} has both a timetable and after=. Keep one.")
    if parent is not None and (rules.missed != "all" or rules.once_per or rules.lookback or rules.spread):
        raise InvalidValue(
            f"Job {name!r} runs for each success of {parent!r}. Drop missed=, once_per=, lookback= and spread=."
        )


def _portable(handler: Handler, when: Handler | None) -> tuple[Portable, ...]:
    functions = tuple(Portable(each.function, each.what) for each in (handler, when) if each is not None)
    if "<" in getattr(handler.function, "__qualname__", ""):  # a closure's variables would differ in the child
        raise functions[0].unreachable()
    for function in functions:
        function.pack()
    return functions


def _check_argv(argv: Sequence[str | os.PathLike[str]]) -> list[str]:
    is_list = isinstance(argv, Sequence) and not isinstance(argv, str)
    if not is_list or not argv or not all(isinstance(w, str | os.PathLike) and "\0" not in os.fspath(w) for w in argv):
        raise InvalidValue(
            f'argv={shown(argv)} is not a list of words. Write ["pg_dump", "app"], or ["sh", "-c", "..."] for a shell.'
        )
    return [os.fspath(word) for word in argv]


def _check_env(env: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise InvalidValue(f'env is a {type(env).__name__}, not a dict. Write env={{"NAME": "value"}}.')
    for name, value in env.items():
        if not isinstance(name, str) or not isinstance(value, str) or "=" in name or "\0" in name + value:
            raise InvalidValue(f"env: the name or value of {shown(name)} is not plain text. Pass str(value).")
    return dict(env)
