"""What a user's function or class says, for its fingerprint."""

import contextlib
import dis
import functools
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_MUTATORS = frozenset({"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put", "write"})
_ANNOTATIONS = frozenset({"__annotate__", "__annotate_func__"})
_LAZY_IMPORT = getattr(types, "LazyImportType", ())  # From Python 3.15.


def is_library_code(thing: Any) -> bool:
    """Library code is known by its name, and the user's own by what it says, since it gets edited."""
    module = sys.modules.get(thing.__module__ or "")
    return module is not None and "<" not in thing.__qualname__ and _is_library(module)


def _is_library(module: types.ModuleType) -> bool:
    name, path = module.__name__, getattr(module, "__file__", None)
    if name == "__main__":
        return False
    return path is None or path.startswith(_LIBRARY_FOLDERS) or "-packages" in path or name.split(".")[0] == "optsel"


def definition(thing: Any) -> list[Any]:
    """The code, and the values that it reads. What it writes to is a log or a counter, not a setting."""
    if isinstance(thing, type):
        members = {name: _unwrapped(member) for name, member in vars(thing).items()}
        changing = written_by(*members.values())
        kept = {name: member for name, member in members.items() if _is_behaviour(name, member)}
        return [thing.__bases__, {name: member for name, member in kept.items() if name not in changing}]
    code = thing.__code__
    steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    read = {name: _imported(thing.__globals__[name]) for name in names if name in thing.__globals__}
    for name, cell in zip(code.co_freevars, thing.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            read[name] = cell.cell_contents
    attributes = {step.argval for step in steps if step.opname == "LOAD_ATTR"}
    for name, module in list(read.items()):
        if isinstance(module, types.ModuleType) and not _is_library(module):
            read |= {f"{name}.{used}": getattr(module, used) for used in attributes if hasattr(module, used)}
    changing = written_by(thing)
    kept = {name: value for name, value in read.items() if name.rpartition(".")[2] not in changing}
    return [code, thing.__defaults__, thing.__kwdefaults__, kept]


def written_by(*functions: Any) -> set[str]:
    """Names of the variables and attributes that these functions assign to or grow."""
    written = set()
    for code in (part for f in functions if isinstance(f, types.FunctionType) for part in _nested(f.__code__)):
        steps = list(dis.get_instructions(code))
        for step, following, third, fourth in zip(steps, steps[1:], steps[2:], [*steps[3:], steps[0]]):
            stores = step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
            grows = following.opname == "LOAD_ATTR" and following.argval in _MUTATORS
            sets_item = third.opname == "STORE_SUBSCR" or third.opname == fourth.opname == "COPY"
            if stores or (step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR") and (grows or sets_item)):
                written.add(step.argval)
    return written


def _is_behaviour(name: str, member: Any) -> bool:
    """Methods and values of any type, but not what Python notes about a class, which a copy or a pickle changes."""
    if isinstance(member, types.FunctionType):
        return name not in _ANNOTATIONS
    return not (name.startswith("__") and name.endswith("__")) and not hasattr(type(member), "__get__")


def _imported(value: Any) -> Any:
    """What a `lazy import` stands for, which takes its place on first use."""
    if not isinstance(value, _LAZY_IMPORT):
        return value
    try:
        return value.resolve()
    except ImportError:  # Then no score has come from it.
        return None


def _unwrapped(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property | functools.partialmethod):
        return member.func
    return member if isinstance(member, types.FunctionType) else getattr(member, "__wrapped__", member)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
