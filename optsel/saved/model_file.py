"""The saved model's file: JSON that can name only the classes listed here, so that opening it runs no code."""

import base64
import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optsel.data.disk import write_whole
from optsel.data.table import Clock, Encoding
from optsel.models.balance import BalancedClassifier
from optsel.models.boosted import BoostedClassifier, BoostedRegressor, as_saved
from optsel.models.calibration import Calibration
from optsel.models.families.blend import BlendClassifier, BlendRegressor
from optsel.models.families.design import Design
from optsel.models.families.kernel import KernelClassifier, KernelRegressor
from optsel.models.families.level_effects import LevelEffects
from optsel.models.families.linear import GeneralisedLinearModel, LinearClassifier, LinearRegressor
from optsel.models.hazards import HazardModel
from optsel.models.terms.cycles import Cycles
from optsel.models.terms.expansion import Expansion, Levels, Trend
from optsel.models.terms.term_model import TermClassifier, TermRegressor
from optsel.models.terms.words import Words
from optsel.saved.distributions import Distribution
from optsel.targets.aims import Aim

FORMAT, VERSION = "optsel model", 2

_PARTS = (
    Aim,
    Calibration,
    Design,
    Distribution,
    Encoding,
    LevelEffects,
    Clock,
    Cycles,
    Expansion,
    Levels,
    Trend,
    Words,
)
_MODELS = (
    *(BalancedClassifier, BlendClassifier, BlendRegressor, BoostedClassifier, BoostedRegressor, GeneralisedLinearModel),
    *(HazardModel, KernelClassifier, KernelRegressor, LinearClassifier, LinearRegressor, TermClassifier, TermRegressor),
)
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*_PARTS, *_MODELS)}
_NUMBERS = "biuf"


def write_file(path: str | os.PathLike[str], contents: dict[str, Any]) -> Path:
    model = {name: _encoded(part) for name, part in contents.items()}
    text = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _digest(model), "model": model})
    return write_whole(Path(path).expanduser(), text.encode(), "The model")


def read_file(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if FORMAT.encode() not in (start := file.read(100)):
            raise ValueError(f"{path} is not a saved optsel model. A pickled selector is read with pickle.load.")
        text = start + file.read()
    damaged = f"{path} is damaged or cut short. Save or copy it again."
    try:
        stored = json.loads(text)
        is_newer = stored["version"] > VERSION
        if not is_newer and stored["sha256"] == _digest(stored["model"]):
            return {name: _decoded(part) for name, part in stored["model"].items()}
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise ValueError(damaged) from None
    newer = f"{path} has format version {stored['version']}, but this optsel reads up to {VERSION}. Upgrade optsel."
    raise ValueError(newer if is_newer else damaged)


def _digest(model: Any) -> str:
    """LightGBM may end the process on trees that were tampered with, so damage has to be found first."""
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)] if kind in _PARTS else list(kind.SAVED)


def _encoded(thing: Any) -> Any:
    thing = as_saved(thing.item() if isinstance(thing, np.generic) else thing)
    if type(thing) in _CLASSES.values():
        fields = {name: _encoded(getattr(thing, name)) for name in _fields(type(thing)) if hasattr(thing, name)}
        return {"class": type(thing).__name__, "fields": fields}
    if isinstance(thing, np.ndarray) and thing.dtype.kind in _NUMBERS:
        return {"array": base64.b64encode(thing.tobytes()).decode(), "dtype": thing.dtype.str, "shape": thing.shape}
    if isinstance(thing, np.ndarray | pd.Index):
        return {"levels" if isinstance(thing, pd.Index) else "labels": list(map(_label, thing))}
    if isinstance(thing, dict):
        return {"pairs": [[_label(key), _encoded(value)] for key, value in thing.items()]}
    if isinstance(thing, list | tuple):
        return {"tuple": list(map(_encoded, thing))} if isinstance(thing, tuple) else list(map(_encoded, thing))
    return thing


def _label(label: Any) -> Any:
    """What JSON has no type for, such as an interval, is matched by its text."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, str | int | float) else str(label)


def _decoded(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return list(map(_decoded, stored)) if isinstance(stored, list) else stored
    if "class" in stored:
        kind = _CLASSES[stored["class"]]
        thing, fields = object.__new__(kind), stored["fields"]
        vars(thing).update({name: _decoded(fields[name]) for name in _fields(kind) if name in fields})
        return thing
    if "array" in stored and np.dtype(stored["dtype"]).kind in _NUMBERS:
        return np.frombuffer(base64.b64decode(stored["array"]), stored["dtype"]).reshape(stored["shape"]).copy()
    if "pairs" in stored:
        return {key: _decoded(value) for key, value in stored["pairs"]}
    if "levels" in stored:
        return pd.Index(stored["levels"], dtype=object)
    return np.array(stored["labels"], dtype=object) if "labels" in stored else tuple(map(_decoded, stored["tuple"]))
