"""A user's function, and how its parameters get their values."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, get_type_hints
from zlib import crc32

from msgspec import MsgspecError, Raw, convert, json, to_builtins

from tickonce.errors import InvalidValue
from tickonce.policy.formats import NO_ARGS
from tickonce.values.checks import suggest
from tickonce.values.payloads import encode_payload, load_model

_decode_args = json.Decoder(dict[str, Any]).decode
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Handler:
    """A handler or a `when` predicate. It gets the `Run` as `run`, and other values by parameter name."""

    def __init__(self, function: Callable[..., Any], what: str) -> None:
        if not callable(function):
            raise InvalidValue(f"{what} is {function!r:.60}, which cannot be called. Pass the function itself.")
        self.function = function
        self.what = what
        self._body = _innermost(function)
        if inspect.isgeneratorfunction(self._body) or inspect.isasyncgenfunction(self._body):
            raise InvalidValue(f"{what} is a generator, so calling it would run nothing. Remove its `yield`.")
        self.is_async = inspect.iscoroutinefunction(self._body)
        self._parameters = _parameters(function)
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in self._parameters.values())
        self._names = {name for name, each in self._parameters.items() if each.kind not in _VARIADIC}
        for name, each in self._parameters.items():
            if each.kind is each.POSITIONAL_ONLY and each.default is each.empty:
                raise InvalidValue(f"{what} takes {name!r} by position only, and values come by name. Remove the `/`.")
        self.picks_args = False
        """It is a step's, and takes those of its parent's args that it has parameters for."""
        self.wants_run = "run" in self._names

    @property
    def description(self) -> str:
        """The first line of its docstring."""
        return (self._body.__doc__ or "").strip().partition("\n")[0][:200] if inspect.isroutine(self._body) else ""

    @cached_property
    def required(self) -> set[str]:
        return {name for name in self._names - {"run"} if self._parameters[name].default is inspect.Parameter.empty}

    @cached_property
    def _types(self) -> dict[str, Any]:
        """Resolved late and one by one: an annotation may name a class defined later, or never imported."""
        namespace = getattr(inspect.unwrap(self._body), "__globals__", {})
        types: dict[str, Any] = {}
        for name in self._names - {"run"}:
            if (annotation := self._parameters[name].annotation) is not inspect.Parameter.empty:
                with suppress(NameError):
                    holder = SimpleNamespace(__annotations__={name: annotation})
                    types |= get_type_hints(holder, namespace, include_extras=True)
        return types

    def encode_args(self, args: Mapping[str, Any] | None, provided: Callable[[], Collection[str] | None]) -> Raw:
        """Check args as they will come back from the store. `provided` gives what `around` yields, if known."""
        encoded = encode_args(args)
        self.fit(encoded, provided)
        return encoded

    def fit(self, encoded: Raw, provided: Callable[[], Collection[str] | None]) -> dict[str, Any]:
        """Return stored args as its keywords, or raise `InvalidValue` if it cannot take them."""
        args = {} if encoded == NO_ARGS else self.decode_args(encoded)
        if args and not self._takes_any and not args.keys() <= self._names:
            name = min(args.keys() - self._names)
            known = sorted(self._names - {"run"})
            takes = ", ".join(known) or "nothing"
            raise InvalidValue(f"{self.what} has no parameter {name!r}.{suggest(name, known)} It takes: {takes}.")
        given = provided() if self.required and not args.keys() >= self.required else None
        if given is not None and (missing := self.required.difference(args, given)):
            raise InvalidValue(
                f"{self.what} needs a value for {', '.join(map(repr, sorted(missing)))}. "
                "Schedule it with args={...}, or give the parameter a default."
            )
        return args

    @property
    def parameter_names(self) -> list[str]:
        return sorted(self._parameters)

    @cached_property
    def signature(self) -> str:
        """A short digest of its parameters."""
        parts = [(name, name in self.required, str(each.annotation)) for name, each in self._parameters.items()]
        return f"{crc32(json.encode(parts)):08x}"

    def decode_args(self, encoded: Raw) -> dict[str, Any]:
        args = self.accepted(_decode_args(encoded)) if self.picks_args else _decode_args(encoded)
        for name, value in args.items():
            kind = self._types.get(name, Any)
            if kind is not Any and type(value) is not kind:
                try:
                    args[name] = convert(value, kind, dec_hook=load_model, str_keys=True)
                except (MsgspecError, TypeError) as error:
                    raise InvalidValue(
                        f"{self.what} cannot take {name}={value!r:.100}: {error}. Pass a value of its annotated type."
                    ) from None
        return args

    def value_of(self, name: str, encoded: Raw) -> object:
        """One arg as plain JSON data, spelt as its type spells it. A UUID, for one, may be stored in either case."""
        stored = None
        with suppress(MsgspecError, TypeError, RecursionError):  # a Pydantic model, or args that fit no handler
            args = _decode_args(encoded)
            if name not in args and name in self._names and name not in self.required:
                return to_builtins(self._parameters[name].default)
            stored, kind = args.get(name), self._types.get(name, Any)
            if kind is not Any and type(stored) is not kind:
                return to_builtins(convert(stored, kind, str_keys=True))
        return stored

    def accepted(self, values: Mapping[str, Any], *, by_name_only: bool = False) -> dict[str, Any]:
        """Those of the values that it has a parameter for."""
        takes_any = self._takes_any and not by_name_only
        return {name: value for name, value in values.items() if takes_any or name in self._names}


def encode_args(args: Mapping[str, Any] | None) -> Raw:
    if args is None:
        return NO_ARGS
    if not isinstance(args, Mapping) or not all(isinstance(name, str) for name in args):
        raise InvalidValue(f"args={args!r:.100} is not a dict by parameter name. Write args={{'tenant': ...}}.")
    if "run" in args:
        raise InvalidValue("args cannot hold 'run', which is how a handler gets its Run. Rename that argument.")
    return encode_payload(dict(args), "The args") if args else NO_ARGS


def _innermost(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) or inspect.isclass(function) else function.__call__


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # some built-ins have none
        return {}
