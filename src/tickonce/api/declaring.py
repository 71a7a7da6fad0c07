"""The decorators that declare jobs, on a scheduler or in a module that has none."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Final, Literal, TypedDict, Unpack, get_args

from tickonce.api.jobs import Job, Params, Result, StoredJob, check_timetable, name_of
from tickonce.errors import InvalidValue
from tickonce.policy.names import RESERVED, check_job_name, is_built_in
from tickonce.policy.rules import Delivery, Missed, OnFailure, Rules
from tickonce.registry.definitions import Definition, Pool, check_beside
from tickonce.registry.handlers import Handler
from tickonce.registry.limits import Limit, cap_of
from tickonce.registry.portable import Portable
from tickonce.registry.settings import Retention, as_retention
from tickonce.run import Run
from tickonce.timetables import Timetable
from tickonce.values.checks import as_names, check_choice, check_count, check_text, shown, suggest
from tickonce.values.sizes import memory_bytes
from tickonce.values.times import Duration, duration_ms


class JobOptions(TypedDict, total=False):
    """The keyword options of `job`, `command` and `Jobs`."""

    missed: Missed
    """Of ticks that were missed, run the `"latest"` (the default), `"all"`, or `"skip"` those later than `grace`."""
    grace: Duration
    """How late a start may be before it is a problem. One minute by default."""
    lookback: Duration | None
    """Ticks older than this are never caught up."""
    delivery: Delivery
    """After a crash, `"at_least_once"` (the default) runs the tick again and `"at_most_once"` records it as lost."""
    overlap: bool
    """Let a tick start while the one before still runs."""
    retries: int
    """How many more attempts a failed tick gets."""
    backoff: Duration | Sequence[Duration]
    """The wait before the first retry (10 s by default), which doubles up to an hour; or each retry's own wait."""
    on_failure: OnFailure
    """When a tick has failed for good, `"continue"` (the default), or `"hold"` the schedule for a person."""
    timeout: Duration | None
    """How long a run may take."""
    spread: Duration | None
    """Delay each key's ticks by its own stable share of this window."""
    max_per_worker: int | None
    """The most runs of this job at once in one worker."""
    limit: Limit | None
    """The most runs at once, or starts in a stretch of time, in the whole cluster."""
    after: StoredJob | str | None
    """Run once for each tick of that job that succeeds, with its key, its time and its args."""
    isolation: Literal["process"] | None
    """Run the handler in a child process, which can be killed, and whose crash fails only that run."""
    max_memory: int | str | None
    """With `isolation="process"`: the most memory that a run may take, in bytes or such as `"2GB"`."""
    capture_logs: str | int | None
    """Keep the end of each run's own log records from this level up, such as `"INFO"`, as its output."""
    retention: Retention | int | Duration | None
    """How much history this job keeps, in place of what the scheduler says."""
    when: Callable[..., object] | None
    """Asked before each run; a false answer records a skip. It takes what a handler may take."""
    tags: str | Iterable[str]
    """Names for `start(only=, exclude=)`."""


_FOR_STEPS: Final[JobOptions] = {"missed": "all", "lookback": None, "spread": None}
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
            job = Job(function, define(function, None))
            self._add(job)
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
        if job.definition.after or job.definition.limit:
            check_beside(job.definition, {name: each.definition for name, each in self.declared.items()})
        for adopt in self.adopters:
            adopt(job)
        self.declared[job.name] = job


def declared_twice(name: str) -> InvalidValue:
    return InvalidValue(f"A job named {name!r} is already declared. Give each job a name of its own.")


def definer(
    name: str, timetable: Timetable | None, options: JobOptions
) -> Callable[[Callable[..., Any], Pool | None], Definition]:
    """Check a declaration, and return what completes it once its function is known."""
    if is_built_in(check_job_name(name)):
        raise InvalidValue(f"The job name {name!r} starts with {RESERVED!r}, which is reserved. Choose another.")
    known = list(JobOptions.__annotations__)
    for option in options.keys() - known:
        raise InvalidValue(f"{option}= is not an option of a job.{suggest(option, known)} Options: {', '.join(known)}.")
    rest: dict[str, Any] = dict(options)
    when, most = rest.pop("when", None), rest.pop("max_per_worker", None)
    tags = tuple(sorted({check_text(tag, "The tag", 200) for tag in as_names(rest.pop("tags", ()), "tags")}))
    predicate = None if when is None else Handler(when, f"The `when` of job {name!r}")
    limit = None if most is None else check_count(most, "max_per_worker")
    isolation, memory = rest.pop("isolation", None), rest.pop("max_memory", None)
    if isolation is not None:
        check_choice(isolation, "isolation", ["process"])
    elif memory is not None:
        raise InvalidValue(f"max_memory={shown(memory)} needs isolation='process', and applies to functions only.")
    max_memory = None if memory is None else memory_bytes(memory)
    retention = None if (own := rest.pop("retention", None)) is None else as_retention(own)
    checked = None if timetable is None else check_timetable(timetable)
    cap = None if (shared := rest.pop("limit", None)) is None else cap_of(shared, name)
    parent = _parent(rest.pop("after", None), name, checked)
    if parent and (rest.setdefault("missed", "all") != "all" or rest.get("lookback") or rest.get("spread")):
        raise InvalidValue(f"Job {name!r} runs for each success of {parent!r}. Drop missed=, lookback= and spread=.")
    capture_logs = _log_level(rest.pop("capture_logs", None))
    rules = _make_rules(**rest)

    def define(function: Callable[..., Any], pool: Pool | None) -> Definition:
        handler = Handler(function.function if isinstance(function, Job) else function, f"Job {name!r}")
        handler.picks_args = parent is not None
        pool = pool or ("process" if isolation else "async" if handler.is_async else "thread")
        if pool in ("process", "command") and os.name != "posix":
            raise InvalidValue(f"Job {name!r} needs process groups, which this system lacks. Run it on Linux or macOS.")
        return Definition(
            name=name,
            handler=handler,
            pool=pool,
            timetable=checked,
            rules=rules,
            when=predicate,
            max_per_worker=limit,
            tags=tags,
            description=handler.description,
            max_memory=max_memory,
            retention=retention,
            limit=cap,
            after=parent,
            capture_logs=capture_logs,
            portable=_portable(handler, predicate) if pool == "process" else (),
        )

    return define


def _parent(after: object, job: str, timetable: Timetable | None) -> str | None:
    if not isinstance(after, StoredJob | str | None):
        raise InvalidValue(f"after={shown(after)} is not one job. Give a Job or its name; for several, chain them.")
    if after is not None and timetable is not None:
        raise InvalidValue(f"Job {job!r} has both a timetable and after=. Keep one.")
    return name_of(after)


def _log_level(level: str | int | None) -> int | None:
    if level is None or (type(level) is int and level >= 0):
        return level
    known = logging.getLevelNamesMapping()
    return known[check_choice(level.upper() if isinstance(level, str) else str(level), "capture_logs", list(known))]


def _portable(handler: Handler, when: Handler | None) -> tuple[Portable, ...]:
    functions = tuple(Portable(each.function, each.what) for each in (handler, when) if each is not None)
    if "<" in getattr(handler.function, "__qualname__", ""):  # a closure's variables would differ in the child
        raise functions[0].unreachable()
    for function in functions:
        function.pack()
    return functions


def _make_rules(
    *,
    missed: Missed = "latest",
    grace: Duration = 60,
    lookback: Duration | None = None,
    delivery: Delivery = "at_least_once",
    overlap: bool = False,
    retries: int = 0,
    backoff: Duration | Sequence[Duration] = 10,
    on_failure: OnFailure = "continue",
    timeout: Duration | None = None,
    spread: Duration | None = None,
) -> Rules:
    """Check options as a user writes them."""
    if not isinstance(overlap, bool):
        raise InvalidValue(f"overlap={shown(overlap)} is not True or False.")
    if check_count(retries, "retries", minimum=0) and delivery == "at_most_once":
        raise InvalidValue(
            f"retries={retries} would start a tick twice, which delivery='at_most_once' forbids. Drop one of them."
        )
    return Rules(
        missed=check_choice(missed, "missed", get_args(Missed)),
        grace=duration_ms(grace, "grace"),
        lookback=None if lookback is None else duration_ms(lookback, "lookback"),
        delivery=check_choice(delivery, "delivery", get_args(Delivery)),
        overlap=overlap,
        retries=retries,
        backoff=_backoff_ms(backoff),
        on_failure=check_choice(on_failure, "on_failure", get_args(OnFailure)),
        timeout=None if timeout is None else duration_ms(timeout, "timeout"),
        spread=0 if spread is None else duration_ms(spread, "spread", allow_zero=True),
    )


def _backoff_ms(backoff: Duration | Sequence[Duration]) -> int | tuple[int, ...]:
    if isinstance(backoff, str) or not isinstance(backoff, Sequence):
        return duration_ms(backoff, "backoff", allow_zero=True)
    if not 1 <= len(backoff) <= 100:
        raise InvalidValue(f"backoff lists {len(backoff)} delays. List 1 to 100; the last one repeats.")
    return tuple(duration_ms(delay, "backoff", allow_zero=True) for delay in backoff)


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
