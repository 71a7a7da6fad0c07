"""Pickling the app's functions by reference, for `portable`."""

import ast
import inspect
import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from tickonce.errors import InvalidValue
from tickonce.registry.children import SCRIPT, Key, child, declared, own_script


def pack(function: Callable[..., Any], key: Key, line: int) -> bytes | None:
    with suppress(Exception):
        _Pickler(file := io.BytesIO()).dump(function)
        return file.getvalue()
    return pickle.dumps(_Call(_by_declaration, key)) if _import_reaches(key.module, line) else None


def unpack(packed: bytes) -> Any:
    return _Unpickler(io.BytesIO(packed)).load()


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._recipe = function, args

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._recipe


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not inspect.isfunction(value) or value is _by_name:
            return NotImplemented
        module, line = value.__module__, getattr(inspect.unwrap(value), "__code__", value.__code__).co_firstlineno
        if not _import_reaches(module, line) or _by_name(module, value.__qualname__) is not value:
            raise pickle.PicklingError
        return _by_name, (module, value.__qualname__)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        _import(module)
        return super().find_class(module, name)


def _by_name(module: str, name: str) -> Any:
    found: Any = _import(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found if inspect.isfunction(found) else found.function  # a decorator has made a `Job` of it


def _by_declaration(key: Key) -> Any:
    _import(key.module)
    if key not in declared:
        raise InvalidValue(
            f"{key.what} was not declared when a child process imported {key.module}. Do so on every import."
        )
    return declared[key]


def _import(name: str) -> Any:
    if name in SCRIPT and child.script and child.script.path and sys.modules["__main__"].__name__ == "__main__":
        script, loader = ModuleType("__mp_main__"), SourceFileLoader("__mp_main__", child.script.path)
        script.__file__, script.__loader__ = loader.path, loader
        if child.script.module is not None:  # relative imports and multiprocessing both go by this
            script.__spec__ = ModuleSpec(child.script.module, loader)
        sys.modules["__main__"] = sys.modules["__mp_main__"] = script
        child.is_importing_script = True
        loader.exec_module(script)
        child.is_importing_script = False
    return sys.modules.get(name) or import_module(name)


def _import_reaches(module: str, line: int) -> bool:
    """Whether importing a module runs this line of it."""
    if module not in SCRIPT:
        return module in sys.modules
    path = own_script().path
    return path is not None and not any(line in lines for lines in _guarded_lines(path))


@cache
def _guarded_lines(path: str) -> list[range]:
    guards = (each for each in ast.parse(Path(path).read_bytes()).body if isinstance(each, ast.If))
    return [
        range(guard.lineno, (guard.body[-1].end_lineno or 0) + 1)
        for guard in guards
        if ast.unparse(guard.test) in ("__name__ == '__main__'", "'__main__' == __name__")
    ]
