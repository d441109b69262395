"""Expression matrices: a table with one sample to a column, and outcomes that stand in a second file."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from optsel.data.files.grid import Grid, tidy
from optsel.data.files.header import is_unnamed
from optsel.data.files.reading import Notes, cited, quoted
from optsel.data.limits import check_shape
from optsel.data.names import counted, listed


def transposed(grid: Grid, notes: Notes) -> Grid:
    """The first column, or the stored index, names the new columns. The old names become the index."""
    key = grid.index[0] if grid.index else 0
    samples = [at for at, name in enumerate(grid.header) if at != key and at not in grid.index and name]
    if not samples:
        raise ValueError(
            "--transpose needs the samples' names in the first row, and the features' in the first column."
        )
    check_shape(len(samples), len(grid))
    cells = pa.chunked_array([_as_text(grid.columns[at]) for at in samples]).combine_chunks()
    by_feature = cells.take(np.arange(len(cells)).reshape(len(samples), -1).T.ravel())
    columns = [pa.array([grid.header[at] for at in samples], pa.large_string())]
    columns += [by_feature.slice(start, len(samples)) for start in range(0, len(cells), len(samples))]
    notes.add("Read the file's rows as columns, so a line or row named below is one of the file's columns.")
    header, lines = ["", *_names(grid.columns[key])], np.array(samples) + 1
    return Grid(header, [pa.chunked_array([column]) for column in columns], lines, grid.separator, index=[0])


def with_labels(grid: Grid, labels: Grid, wanted: Collection[str], notes: Notes) -> Grid:
    """The rows that `labels` names, with its `wanted` columns. Its others may be outcomes too, so they stay out."""
    key, own, theirs = _best_keys(grid, labels)
    theirs = theirs[theirs != ""]
    if (repeated := theirs[theirs.duplicated()]).size:
        raise ValueError(f"The --labels file names the sample {quoted(repeated.iloc[0])} twice. Keep one row for each.")
    rows = pd.Index(theirs).get_indexer(own)
    for unmatched, what in (
        (own[rows < 0], "Left out {} that the --labels file does not name: {}."),
        (theirs[~theirs.isin(own)], "The --labels file names {} that the table lacks: {}."),
    ):
        if len(unmatched):
            notes.add(what.format(counted(len(unmatched), "sample"), listed(list(map(cited, unmatched)))))
    grid, rows = grid.keep(rows >= 0), theirs.index[rows[rows >= 0]].to_numpy()
    added = [at for at, name in enumerate(labels.header) if name in wanted and name != grid.header[key]]
    for at, name in enumerate(labels.header):
        if at not in added and not is_unnamed(name) and not theirs.isin(_names(labels.columns[at])).all():
            notes.add("Did not use {columns} of the --labels file (--always adds a column).", name)
    header = grid.header + [labels.header[at] for at in added]
    columns = grid.columns + [labels.columns[at].take(rows) for at in added]
    return Grid(header, columns, grid.lines, grid.separator, index=[*grid.index, key], coded=grid.coded)


def _best_keys(grid: Grid, labels: Grid) -> tuple[int, pd.Series, pd.Series]:
    """The table's column of sample names, those names, and the column of `labels` that holds the most of them."""
    shared = [at for at, name in enumerate(grid.header) if name and name in labels.header]
    ours = {at: _names(grid.columns[at]) for at in grid.index[:1] or [*shared, 0]}
    theirs = [_names(column) for column in labels.columns]
    pairs = [(at, own, other) for at, own in ours.items() for other in theirs]
    best = max(pairs, key=lambda pair: len(set(pair[1]) & set(pair[2]) - {""}))
    if len(set(best[1]) & set(best[2])) < 2:
        raise ValueError(
            f"No column of the --labels file holds the table's sample names, such as {quoted(best[1].iloc[0])}. "
            "They belong in the table's first column, or in its first row with --transpose."
        )
    return best


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    return column.cast(pa.large_string()).fill_null("").combine_chunks()


def _names(column: pa.ChunkedArray) -> pd.Series:
    return pd.Series(list(map(tidy, _as_text(column).to_pylist())), dtype=object)
