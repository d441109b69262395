"""How a column's values were spread in training, in a few bins, and how far another table has moved from that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from optsel.data.table import Encoding, Table, as_pandas, take

_BINS, _MOST_ROWS = 10, 200_000
# A move must be beyond chance, at this level over all columns, and large enough to matter.
_LEVEL, _LEAST_SHIFT, _LEAST_CHANGE_IN_GAPS = 0.01, 0.1, 0.02


@dataclass(frozen=True)
class Distribution:
    """`edges` part the encoded values into bins. `counts` holds each bin's rows, and last those with a gap."""

    edges: np.ndarray
    counts: np.ndarray

    @property
    def share_of_gaps(self) -> float:
        return float(self.counts[-1] / self.counts.sum())

    @classmethod
    def of(cls, values: np.ndarray, has_levels: bool) -> Distribution:
        known = values[np.isfinite(values)]
        if has_levels:  # The commonest get a bin each.
            common = np.argsort(-np.bincount(known.astype(int)), kind="stable")[: 2 * _BINS]
            edges = np.unique([common - 0.5, common + 0.5])
        else:
            edges = np.unique(rounded(np.quantile(known, np.arange(1, _BINS) / _BINS), known)) if len(known) else known
            edges = np.unique(
                np.append(edges, np.nextafter(edges[-1:], -np.inf))
            )  # The last may be a value of its own.
        return cls(edges, _counted(values, edges))


def distributions(table: Table) -> list[Distribution]:
    rows = np.arange(0, len(table.values), 1 + len(table.values) // _MOST_ROWS)
    columns = list(table.values[rows].astype(float).T)
    for j in (j for j, kind in enumerate(table.kinds) if kind == "text"):
        columns[j] = _filled_in(as_pandas(take(table.source, rows, [j])).isna().to_numpy()[:, 0])
    return [Distribution.of(column, j in table.encoding.levels) for j, column in enumerate(columns)]


def _filled_in(is_gap: np.ndarray) -> np.ndarray:
    """Texts are expected to be new, so only their gaps are compared."""
    return np.where(is_gap, np.nan, 0.0)


def rounded(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """To about a hundredth of the usual distance between values, so that none is a cell's exact one."""
    spread = np.ptp(np.quantile(among, [0.1, 0.9])) or np.ptp(among) or 1.0
    digits = int(np.clip(2 - np.floor(np.log10(spread)), -300, 300))
    return np.array([round(float(value), digits) for value in values])


def shifts(known: list[Distribution], encoding: Encoding, X: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """By column: the population stability index, the shares of gaps and of new categories, and what has `moved`."""
    rows, level = [], _LEVEL / (2 * len(names))
    for then, kind, values, is_gap in zip(known, encoding.kinds, encoding.apply(X).T, X.isna().to_numpy().T):
        values = _filled_in(is_gap) if kind == "text" else values
        is_new = np.isnan(values) & ~is_gap
        counts = np.array([then.counts, _counted(values[~is_new].astype(float), then.edges)])
        filled = np.column_stack([counts[:, :-1], [0, is_new.sum()]])
        filled = filled[:, filled.any(axis=0)]
        shares = (filled + 0.5) / (filled + 0.5).sum(axis=1, keepdims=True)
        shift = float((shares[1] - shares[0]) @ np.log(shares[1] / shares[0]))
        totals = np.array([then.counts.sum(), len(values)])
        gaps = counts[:, -1] / totals
        has_moved = {
            "values": shift > _LEAST_SHIFT and _p_value(filled) < level,
            "gaps": np.ptp(gaps) > _LEAST_CHANGE_IN_GAPS
            and _p_value(np.column_stack([counts[:, -1], totals - counts[:, -1]])) < level,
            "new categories": is_new.mean() > max(_LEAST_CHANGE_IN_GAPS, len(then.edges) / totals[0]),
        }
        rows.append([", ".join(what for what, has in has_moved.items() if has), shift, *gaps, is_new.mean()])
    fields = ["moved", "shift", "gaps_before", "gaps_now", "new_categories"]
    return pd.DataFrame(rows, pd.Index(names, name="column"), fields)


def _counted(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.bincount(np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values)), minlength=len(edges) + 2)


def _p_value(counts: np.ndarray) -> float:
    """Pearson's test that two rows of counts share their shares."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    if not expected.all() or counts.shape[1] < 2:
        return 1.0
    return float(chdtrc(counts.shape[1] - 1, ((counts - expected) ** 2 / expected).sum()))
