"""Files of Stata, SPSS, SAS and Weka, as grids that keep their types."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat

from optsel.data.files.formats.delimited import read_utf8
from optsel.data.files.grid import Coded, Grid, tidy
from optsel.data.files.reading import Notes, ReadOptions
from optsel.data.files.source import program_of
from optsel.data.limits import check_shape

_READERS: dict[str, Callable[..., Any]] = {
    "Stata": pyreadstat.read_dta,
    "SPSS": pyreadstat.read_sav,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}


def read_grid(path: Path, target: str, options: ReadOptions, notes: Notes) -> Grid:
    program = program_of(path)
    try:
        if program == "ARFF":
            frame, coded = _read_arff(path, options, notes), dict[str, Coded]()
        else:
            frame, coded = _read_labelled(path, str(program), options)
    except (arff.ArffException, pyreadstat.ReadstatError) as error:
        raise ValueError(f"{path} cannot be read as {program} ({error}). Export it as CSV.") from None
    return Grid(
        list(map(tidy, frame.columns)), pa.Table.from_pandas(frame).columns, np.arange(len(frame)) + 1, coded=coded
    )


def _read_arff(path: Path, options: ReadOptions, notes: Notes) -> pd.DataFrame:
    content = arff.load(io.StringIO(read_utf8(path, options.encoding, notes).decode()))
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    return frame.astype({name: "category" for name, kind in content["attributes"] if isinstance(kind, list)})


def _read_labelled(path: Path, program: str, options: ReadOptions) -> tuple[pd.DataFrame, dict[str, Coded]]:
    read = _READERS[program]
    about = read(str(path), metadataonly=True, encoding=options.encoding)[1]
    check_shape(about.number_rows or 0, about.number_columns)
    frame, about = read(str(path), encoding=options.encoding)
    coded = {}
    for name, labels in about.variable_value_labels.items():
        by_text = {str(code).removesuffix(".0"): tidy(label) for code, label in labels.items()}
        coded[tidy(name)] = Coded(pa.chunked_array([pa.array(frame[name], from_pandas=True)]), by_text)
        # Labels on only some values, such as the ends of a scale, leave a column numbers.
        if frame[name].dropna().isin(list(labels)).all():
            frame[name] = frame[name].map(labels).astype("category")
    return frame, coded
