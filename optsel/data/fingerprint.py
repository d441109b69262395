"""A digest of data and settings, so that changed input never meets old scores."""

import functools
import hashlib
import io
import logging
import types
from collections.abc import Collection, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.definitions import definition, is_library_code, written_by
from optsel.data.table import blocks

# They change how fast or how loudly a job runs, or where it is kept, but not its scores.
_IGNORED_PARAMS = frozenset(
    {"n_jobs", "verbose", "verbosity", "nthread", "num_threads", "thread_count", "storage", "study_name", "client"}
)


def fingerprint(*things: Any) -> str:
    """Equal across processes for equal arrays, estimators, callables and plain values."""
    digest = hashlib.sha256()
    for piece in _pieces(things, ()):
        digest.update(piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece)
        digest.update(b"\0")
    return digest.hexdigest()


def _pieces(thing: Any, parents: tuple[int, ...]) -> Iterator[Any]:
    if thing is None or isinstance(thing, str | bytes | bool | np.bool_):
        yield repr(thing.item() if isinstance(thing, np.generic) else thing)
    elif isinstance(thing, Real):
        yield repr(int(thing) if isinstance(thing, Integral) else float(thing))
    elif id(thing) in parents:
        yield "cycle"
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        yield f"{thing.dtype.str}{thing.shape}"
        # In blocks of rows: the same for either memory layout, and never a copy of the whole.
        rows = np.atleast_1d(thing)
        for block in blocks(len(rows), rows[:1].size):
            yield np.ascontiguousarray(rows[block]).reshape(-1).view(np.uint8)
    else:
        parts = _parts(thing)
        yield f"({len(parts)}"
        for part in parts:
            yield from _pieces(part, (*parents, id(thing)))


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple | range | np.ndarray | pd.Index):
        return list(thing)
    if isinstance(thing, set | frozenset):
        return sorted(map(fingerprint, thing))
    if isinstance(thing, Mapping):
        return [part for key in sorted(thing, key=str) for part in (key, thing[key])]
    if isinstance(thing, pd.Series | pd.DataFrame):
        return [pd.util.hash_pandas_object(thing).to_numpy(), list(getattr(thing, "columns", []))]
    if isinstance(thing, Dataset):
        table = thing.table.at_hand()
        levels = {position: list(map(str, labels)) for position, labels in table.encoding.levels.items()}
        # The user's estimator sees the container and dtypes too, and may treat 1 and 1.0 differently.
        dtypes = getattr(table.source, "dtypes", None)
        form = (
            type(table.source).__name__,
            str(table.source.dtype) if dtypes is None else ",".join(_dtype_names(dtypes)),
        )
        columns = [repr(table.names), repr(table.kinds), levels, form, table.values]
        if (cells := table.sparse_cells) is not None:
            columns[-1:] = [cells.indptr.astype(int), cells.indices.astype(int), cells.data]
        columns += [] if table is thing.table else thing.table.source.stamp()
        found = ([thing.structure] if thing.structure else []) + thing.target.identity()
        return [
            *columns,
            *found,
            thing.y,
            thing.target.task,
            thing.target.classes,
            thing.groups,
            thing.time,
            thing.weight,
        ]
    if isinstance(thing, types.CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, types.ModuleType | logging.Logger | io.IOBase):
        return [getattr(thing, "__name__", type(thing).__name__)]
    if isinstance(thing, type | types.FunctionType):
        return [thing.__qualname__, thing.__module__ if is_library_code(thing) else definition(thing)]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, types.MethodType):
        return [thing.__func__, thing.__self__]
    if hasattr(thing, "get_params") and type(thing).__name__ != "FrozenEstimator":
        params = thing.get_params(deep=False)
        return [type(thing), {name: value for name, value in params.items() if name not in _IGNORED_PARAMS}]
    if callable(thing) and (changing := written_by(type(thing).__call__)) and hasattr(thing, "__dict__"):
        return [type(thing), {name: value for name, value in vars(thing).items() if name not in changing}]
    return [type(thing), _state(thing)]


def _dtype_names(dtypes: Any) -> Iterator[str]:
    return (dtype.str if isinstance(dtype, np.dtype) else str(dtype) for dtype in dtypes)


def _state(thing: Any) -> Any:
    try:
        reduced = thing.__reduce_ex__(4)
    except TypeError:  # A view has contents. Locks and handles carry nothing that a score depends on.
        return list(thing) if isinstance(thing, Collection) else getattr(thing, "__dict__", None)
    return (
        reduced
        if isinstance(reduced, str)
        else [list(part) if isinstance(part, Iterator) else part for part in reduced]
    )
