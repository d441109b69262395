"""What a user's function or class says, for its fingerprint."""

import contextlib
import dis
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_MUTATORS = frozenset({"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put", "write"})
_NOT_BEHAVIOUR = frozenset({"__module__", "__doc__", "__firstlineno__", "__static_attributes__", "__slotnames__"})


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
        members = {name: _unwrapped(member) for name, member in vars(thing).items() if name not in _NOT_BEHAVIOUR}
        changing = written_by(*members.values())
        kinds = types.FunctionType | str | float | int | tuple | list | dict
        return [thing.__bases__, {n: m for n, m in members.items() if isinstance(m, kinds) and n not in changing}]
    code = thing.__code__
    steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    read = {name: thing.__globals__[name] for name in names if name in thing.__globals__}
    for name, cell in zip(code.co_freevars, thing.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            read[name] = cell.cell_contents
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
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
            grows = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _MUTATORS
            sets_item = third.opname == "STORE_SUBSCR" or third.opname == fourth.opname == "COPY"
            if stores or (step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR") and (grows or sets_item)):
                written.add(step.argval)
    return written


def _unwrapped(member: Any) -> Any:
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
