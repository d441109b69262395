"""RelevanceFilter: every column that carries information about the target, at a stated false discovery rate."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from optsel.data.dataset import Dataset
from optsel.data.degenerate import RANKING, first_copies, unusable_columns
from optsel.data.large.scanned import opened
from optsel.data.limits import MAX_DENSIFIED_CELLS, check_limit
from optsel.data.names import positions
from optsel.data.samples import CELLS_PER_SECOND, topped_up_sample
from optsel.data.seeds import derive_seed, resolve_seed
from optsel.data.splits import make_folds
from optsel.data.structure import Structure
from optsel.data.transformer import TableSelector
from optsel.models import is_estimator
from optsel.parallel.pools import resolve_jobs
from optsel.parallel.progress import StagedProgress, progress_bar
from optsel.parallel.threads import OutOfTime, TimedExecutor, one_blas_thread
from optsel.relevance.evidence import Evidence
from optsel.relevance.forward_scores import ForwardScores
from optsel.relevance.sequence import SHAP_ALONE, SHARES, ScanSequence
from optsel.relevance.sparse_sequence import MOST_DENSE, SPARSE_SHARES, SparseSequence
from optsel.relevance.verdicts import Verdicts, cut_short, make_report
from optsel.structure.copies import first_rows
from optsel.structure.finding import announce, examine
from optsel.structure.wild import tamed

_LEAST_FDR = 0.001
_MOST_DRAWN = 15
_MOST_CELLS = 20_000_000
_FEWEST_SAMPLED_ROWS = 2000


class RelevanceFilter(TableSelector):
    """Keep every column that tells something about y, redundant ones included.

    Real columns and shadow copies of them go through the same tests. Counting the shadows that do as
    well as a real column bounds the share of false findings.

    Parameters
    ----------
    fdr : float, default=0.05
        The expected share of noise among the confirmed columns; from 0.001 to below 1.
    estimator : scikit-learn estimator, default=None
        The model whose SHAP importances are tested and reported. None is a small LightGBM.
    cv : int, splitter or list of folds, default=None
        `TimeSeriesSplit` says that the rows are in time order. With any other, rows that no fold trains on stay unseen.
    n_jobs : int, default=1
        Threads; -1 uses every core. The verdicts do not depend on it.
    random_state : int, generator or None, default=0
    task : {"auto", "classification", "regression", "count", "survival"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.
    given : sequence of column names, default=()
        Known covariates. The filter then confirms only what adds to them; they are not selected themselves.
    tests : {"all", "shap"}, default="all"
        With "shap", SHAP importance against the shadows' decides alone.

    Attributes
    ----------
    report_ : DataFrame
        By column: status, q_value, shap, shadow_shap, why, test, statistic and evidence.
    support_ : ndarray of bool, shape (n_features,)
        Which columns are confirmed.
    structure_ : Structure or None
        Copies, subjects, drift in time or wild targets that were found in the rows.
    verdicts_ : Verdicts
        The report, with the shadows' quantiles.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> RelevanceFilter().fit(X, X[:, 3] * X[:, 7] > 0).get_feature_names_out().tolist()
    ['x3', 'x7']
    """

    # For filters that were pickled without them.
    given: Sequence[Any] = ()
    tests = "all"

    def __init__(
        self,
        fdr: float = 0.05,
        estimator: Any = None,
        cv: Any = None,
        n_jobs: int | None = 1,
        random_state: Any = 0,
        task: str = "auto",
        verbose: bool = False,
        given: Sequence[Any] = (),
        tests: str = "all",
    ) -> None:
        self.fdr = fdr
        self.estimator = estimator
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.task = task
        self.verbose = verbose
        self.given = given
        self.tests = tests

    def fit(
        self, X: Any, y: Any, groups: Any = None, time: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> Self:
        """Judge every column. `groups` and `time` say which rows depend on one another; False says that none do."""
        self._check_settings()
        rows = {"groups": groups, "time": time, "sample_weight": sample_weight, "exposure": exposure}
        X, y, rows = opened(X, y, rows)
        data = examine(X, y, **rows, cvs=[self.cv], task=self.task, estimator=self.estimator)
        announce(data)
        with progress_bar("Relevance", 100, self.verbose) as bar:
            return self.adopt(X, self.judge(data, progress=bar.show_share), data.structure)

    def adopt(self, X: Any, verdicts: Verdicts, structure: Structure | None = None) -> Self:
        """Become fitted from verdicts reached earlier on the columns of X."""
        self._check_columns(X, reset=True)
        if len(verdicts.report) != self.n_features_in_:
            raise ValueError(f"The verdicts cover {len(verdicts.report)} columns, but X has {self.n_features_in_}.")
        self.verdicts_, self.report_, self.structure_ = verdicts, verdicts.report, structure
        self.support_ = (verdicts.report["status"] == "confirmed").to_numpy(bool)
        return self

    def judge(
        self, data: Dataset, *, deadline: float | None = None, progress: Callable[[float], object] | None = None
    ) -> Verdicts:
        """The work of `fit`, leaving the filter unchanged.

        At `deadline`, a `time.monotonic()` value, it returns what is known so far. `progress` gets the fraction done.
        """
        self._check_settings()
        seed, n_threads = resolve_seed(self.random_state), resolve_jobs(self.n_jobs)
        data = _visible_rows(tamed(data), self.cv, seed)
        unusable, rankings = unusable_columns(data.table, data.y)
        given = sorted(set(positions(self.given, data.table.names, "given")))
        unusable |= data.label_columns | dict.fromkeys(given, "given: the others are judged by what they add to it")
        is_sparse = self.tests == "all" and self.estimator is None and _is_too_sparse(data)
        data, complete = _affordable_rows(data, TimedExecutor(deadline).seconds_left, derive_seed(seed, 0), is_sparse)
        cells = data.table.sparse_cells
        originals = (
            first_copies(data.table.values, data.table.categorical) if cells is None else np.arange(cells.shape[1])
        )
        originals[list(unusable)] = list(unusable)
        columns = np.setdiff1d(originals, list(unusable))
        with one_blas_thread():
            scores = ForwardScores.of(data, columns, derive_seed(seed, 2))
        tested = [*columns, *scores.columns]
        shares = SHAP_ALONE if self.tests == "shap" else SHARES if cells is None else SPARSE_SHARES
        evidence, stages = Evidence(1 + np.isin(tested, scores.columns), shares, self.fdr), StagedProgress(progress)
        # One BLAS thread for each of ours: its sums then come out the same at any n_jobs.
        with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
            how = derive_seed(seed, 1), TimedExecutor(deadline, pool, n_threads), stages
            try:
                if len(columns) and cells is None:
                    ScanSequence(data, columns, scores, given, evidence, self.estimator, *how).run()
                elif len(columns) and cells is not None:
                    SparseSequence(data, cells[:, columns], columns, given, evidence, *how).run()
            except OutOfTime:
                complete = False
        report = make_report(data.table, evidence, tested, originals, unusable, given)
        report = report if complete else cut_short(report)
        report.loc[report.index[rankings], "why"] += RANKING
        stages.begin(1.0)
        stages.advance(1)
        return Verdicts(
            report, {test: counts.quantiles() for test, counts in evidence.counts_by_test.items()}, complete
        )

    def _findings(self) -> tuple[str, pd.Series, pd.DataFrame]:
        ranked = self.report_.sort_values("evidence", ascending=False)
        confirmed = ranked[ranked["status"] == "confirmed"].filter(["q_value", "shap", "shadow_shap", "why"])
        shadow = pd.Series({"(a typical best shadow)": ranked["shadow_shap"].max()})
        bars = pd.concat([confirmed["shap"].head(_MOST_DRAWN), shadow]).rename("Mean |SHAP value|")
        return f"{len(confirmed):,} of {len(self.support_):,} columns confirmed.", bars, confirmed

    def _check_settings(self) -> None:
        self._check_params_are_whole()
        if not isinstance(self.fdr, Real) or not _LEAST_FDR <= float(self.fdr) < 1:
            raise ValueError(f"fdr must be a number from {_LEAST_FDR} to below 1, not {self.fdr!r}.")
        if self.tests not in ("all", "shap"):
            raise ValueError(f"tests must be 'all' or 'shap', not {self.tests!r}.")
        if self.estimator is not None and not is_estimator(self.estimator):
            raise ValueError(f"estimator must be None or a scikit-learn estimator, not {self.estimator!r}.")


def _visible_rows(data: Dataset, cv: Any, seed: int) -> Dataset:
    """The rows that count and that some fold of `cv` trains on, less their copies."""
    visible = np.ones(data.n_rows, bool)
    ordered = isinstance(cv, TimeSeriesSplit)
    if cv is not None and not ordered:
        folds = make_folds(cv, data, seed)
        visible[:] = False
        for train, _ in folds:
            visible[train] = True
        ordered = len(folds) > 1 and all(train.max() < test.min() for train, test in folds)
    if ordered and data.time is None:
        data = replace(data, time=np.arange(data.n_rows))
    visible &= data.counted
    if not visible.all():
        data = data.rows(np.flatnonzero(visible))
    if data.structure is not None and data.structure.are_redundant:
        assert data.groups is not None
        data = replace(data.rows(np.sort(first_rows(data.groups))), groups=None)
    if data.n_rows < 2 or np.ptp(data.y) == 0:
        raise ValueError("y has only one class or value among the rows that have weight and that cv trains on.")
    if data.weight is not None:
        data = replace(data, weight=data.weight / data.weight.mean() if np.ptp(data.weight) else None)
    return data


def _is_too_sparse(data: Dataset) -> bool:
    """Whether a dense sample would hold fewer values of the average column than a dense table's least."""
    cells = data.table.sparse_cells
    return cells is not None and cells.nnz / data.n_rows * _MOST_CELLS < _FEWEST_SAMPLED_ROWS * cells.shape[1] ** 2


def _affordable_rows(data: Dataset, seconds: float, seed: int, stays_sparse: bool) -> tuple[Dataset, bool]:
    """A sample of a very tall table, and whether it is as large as it would be without a deadline."""
    width = len(data.table.names)
    if stays_sparse:
        width = max(MOST_DENSE, data.table.source.nnz // data.n_rows)

    def rows_within(cells: float) -> int:
        return min(data.n_rows, max(_FEWEST_SAMPLED_ROWS, int(cells / width)))

    n_rows = rows_within(min(_MOST_CELLS, seconds * CELLS_PER_SECOND))
    sample = data if n_rows == data.n_rows else data.rows(topped_up_sample(data, n_rows, seed))
    if not stays_sparse and sample.table.is_lazy:
        advice = "Your own estimator, or tests='shap', needs them dense: leave it out, or drop rare columns."
        check_limit(sample.n_rows * width, MAX_DENSIFIED_CELLS, "cells of a sparse matrix", advice)
        sample = replace(sample, table=sample.table.dense())
    return sample, n_rows == rows_within(_MOST_CELLS)
