"""Which scheduler a command works on: an app's own, or a client of a store."""

import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any
from urllib.parse import quote

import typer

from tickonce import ConfigurationError, Jobs, Scheduler, TickonceError
from tickonce.stores import SQLiteStore, open_store

_PANEL = "Where"


def _option(name: str, metavar: str, text: str) -> Any:
    # Not Typer's envvar, since a flag overrides an app's own store and a variable does not.
    return typer.Option(
        f"--{name}", metavar=metavar, help=f"{text} Or TICKONCE_{name.upper()}.", rich_help_panel=_PANEL
    )


AppArgument = Annotated[str | None, typer.Argument(metavar="APP", help="The same as --app.", show_default=False)]
AppOption = Annotated[str | None, _option("app", "MODULE:NAME", "The app's scheduler, such as app:scheduler.")]
UrlOption = Annotated[str | None, _option("url", "URL", "The store.")]
NamespaceOption = Annotated[str | None, _option("namespace", "NAME", "The app's part of the store.")]


@dataclass
class Target:
    """What the command line, or the caller of `main`, said about the scheduler."""

    given: Scheduler | None
    app: str | None
    url: str | None
    namespace: str | None

    @property
    def has_code(self) -> bool:
        return bool(self.given or self.app or _variable("APP"))

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[Scheduler]:
        """Yield the scheduler. Unless `create`, a store that is not there is an error."""
        if self.namespace:
            override_namespace(self.namespace)
        namespace = self.namespace or _variable("NAMESPACE")
        code = self._code()
        if isinstance(code, Scheduler):
            if namespace not in (None, code.namespace):
                raise ConfigurationError(
                    f"The app's scheduler uses namespace {code.namespace!r}, not {namespace!r}. "
                    "Drop --namespace or TICKONCE_NAMESPACE, or pass it to Scheduler(namespace=...)."
                )
            if self.url is None:
                if not create and isinstance(code.store, SQLiteStore):
                    open_store(f"sqlite:///{quote(str(code.store.path))}", create=False).close()
                yield code
                return
        url = _variable("URL") if self.url is None else self.url
        if url is None:
            raise ConfigurationError(
                "Which store? Pass --url or set TICKONCE_URL, or name your scheduler with --app app:scheduler."
            )
        with closing(open_store(url, create=create)) as store:
            scheduler = code if isinstance(code, Scheduler) else Scheduler(namespace=namespace or "default")
            scheduler.configure(store=store)
            if isinstance(code, Jobs):
                scheduler.include(code)
            yield scheduler

    def _code(self) -> Scheduler | Jobs | None:
        app = self.app or (None if self.given else _variable("APP"))
        return load(app) if app else self.given


def targeted(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --app, --url and --namespace in place of its first parameter.

    That parameter gets the `Target` if it is annotated so, and otherwise the open scheduler.
    """
    first, *own = inspect.signature(command).parameters.values()

    def shared(
        *,
        context: typer.Context,
        app_argument: AppArgument = None,
        app: AppOption = None,
        url: UrlOption = None,
        namespace: NamespaceOption = None,
        **options: Any,
    ) -> None:
        target = Target(context.obj, app_argument or app, url, namespace)
        if first.annotation is Target:
            return command(target, **options)
        with target.open() as scheduler:
            return command(scheduler, **options)

    added = dict(inspect.signature(shared).parameters)
    del added["options"]
    if any(parameter.kind is not parameter.KEYWORD_ONLY for parameter in own):
        del added["app_argument"]  # the command has an argument of its own
    signature = inspect.Signature([*own, *added.values()])
    wrapper = wraps(command)(shared)
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return wrapper


def override_namespace(namespace: str) -> None:
    """Make the variable agree with the command, or schedulers here and in child processes would refuse the store."""
    if _variable("NAMESPACE"):
        os.environ["TICKONCE_NAMESPACE"] = namespace


def _variable(name: str) -> str | None:
    return os.environ.get(f"TICKONCE_{name}", "").strip() or None


def load(app: str) -> Scheduler | Jobs:
    """Import `module:name` or `path.py:name`. The name may be a factory's, or left out if the module has only one."""
    if "://" in app:
        raise ConfigurationError("That is a URL, where an app such as app:scheduler belongs. Pass it with --url.")
    colon = app.find(":", 2 if re.match(r"[A-Za-z]:[\\/]", app) else 0)  # not that of a Windows drive
    location, name = (app, "") if colon < 0 else (app[:colon], app[colon + 1 :])
    if not location:
        raise ConfigurationError(f"{app!r} is not an app. Write its module and its scheduler, as in app:scheduler.")
    module = _import(location, may_be_job=not app.endswith((".py", ":scheduler")))
    kinds = (Scheduler, Jobs)
    offered = {kind: [key for key, value in vars(module).items() if isinstance(value, kind)] for kind in kinds}
    candidates = offered[Scheduler] or offered[Jobs]
    advice = f"Try {' or '.join(f'{location}:{key}' for key in candidates)}." if candidates else "It has no Scheduler."
    if not name and len(candidates) != 1:
        raise ConfigurationError(f"Which scheduler of {location!r}? {advice}")
    found: Any = module
    for part in (name.removesuffix("()") or candidates[0]).split("."):
        found = getattr(found, part, None)
    if inspect.isfunction(found):
        with _blaming(f"Calling {app}"):
            found = found()
    if not isinstance(found, kinds):
        raise ConfigurationError(f"{app!r} is not a Scheduler. {advice}")
    return found


def _import(location: str, *, may_be_job: bool) -> ModuleType:
    path = Path(location)
    folder, name = (path.parent, path.stem) if path.suffix == ".py" else (Path(), location)
    sys.path[:0] = [entry for entry in dict.fromkeys((str(folder.absolute()), os.getcwd())) if entry not in sys.path]
    with _blaming(f"Importing {location}"):
        try:
            return import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    advice = " If you meant a job, use `tickonce show JOB` to see it, or `tickonce trigger JOB` to run it now."
    raise ConfigurationError(
        f"There is no module {name!r} in {folder.absolute()} or on Python's path.{advice if may_be_job else ''}"
    )


@contextmanager
def _blaming(activity: str) -> Iterator[None]:
    """Report an error in the app's code by its own last line there."""
    try:
        yield
    except Exception as error:
        ours = (str(Path(__file__).parent.parent), str(Path(os.__file__).parent), "<")
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
        where = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        what = error if isinstance(error, TickonceError) else f"{type(error).__name__}: {error}"
        raise ConfigurationError(f"{activity} failed{where}: {what}") from None
