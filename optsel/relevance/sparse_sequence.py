"""The tests for a table so sparse that a dense sample of its rows would hardly show a column.

No pairs are sought. Where most cells are 0, a product of two columns shows in each of them alone.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from optsel.data.dataset import Dataset
from optsel.parallel.progress import StagedProgress
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.evidence import Evidence
from optsel.relevance.forward_scores import ForwardScores
from optsel.relevance.residuals import residuals
from optsel.relevance.scans.model import ModelScan
from optsel.relevance.scans.single import Probe
from optsel.relevance.sequence import ScanSequence
from optsel.relevance.sparse_terms import sparse_terms
from optsel.relevance.terms import make_terms

# In the ratio of the dense tests' shares, and with as much held back.
SPARSE_SHARES = {"alone": 0.3, "residual": 0.6}
MOST_DENSE = 100  # Columns at a time.


class SparseSequence(ScanSequence):
    """`cells` holds the tested `columns`. What needs dense columns gets the fullest few, or the strongest."""

    def __init__(
        self,
        data: Dataset,
        cells: sparse.csc_array,
        columns: np.ndarray,
        given: list[int],
        evidence: Evidence,
        seed: int,
        executor: TimedExecutor,
        progress: StagedProgress,
    ) -> None:
        fullest = columns[np.sort(np.argsort(-np.diff(cells.indptr), kind="stable")[:MOST_DENSE])]
        none, unused = ForwardScores.of(data, columns[:0], seed), Evidence(np.ones(len(fullest)), {}, evidence.fdr)
        super().__init__(data, fullest, none, given, unused, None, seed, executor, progress)
        self.cells, self.columns, self.evidence = cells, columns, evidence
        self.n_columns, self.n_cells = len(columns), cells.nnz

    @cached_property
    def probes(self) -> list[Probe]:
        probes = []
        for basis, sizes in sparse_terms(self.cells):
            if (varied := np.flatnonzero(sizes)).size:
                basis, sizes = basis[varied], sizes[varied]
                rarity = np.maximum(0, basis.astype(float).power(4).sum(axis=1) / sizes**2 - 3 / self.data.n_rows)
                probes.append(Probe(varied, basis, sizes[:, None].astype(np.float32), np.ones(len(varied)), rarity, 0))
        return probes

    def run(self) -> None:
        self._in_stages([(0.5, self._scan_alone), (0.9, self._follow_up), (0.99, self._report_shap)])

    def _left_by(self, confirmed: np.ndarray) -> np.ndarray:
        values = self.cells[:, confirmed[:MOST_DENSE] if len(confirmed) else [0]].toarray()
        terms, used = make_terms(values, np.zeros(values.shape[1], bool), self.executor), confirmed[:MOST_DENSE]
        return residuals(self.data, self.stated, values, terms, np.arange(len(used)), self.given, self.executor)

    def _report_shap(self) -> None:
        evidence = self.evidence
        best = np.lexsort((-evidence.statistics.max(axis=0), ~evidence.confirmed))[:MOST_DENSE]
        terms = make_terms(self.cells[:, best].toarray(), np.zeros(len(best), bool), self.executor)
        model, every = replace(self.model, columns=self.columns[best], terms=terms), np.arange(len(best))
        if self.responses:
            scan = ModelScan(model, every, every[:0], self.responses[0], learns_guide=self.given is not None)
            evidence.shap[best], shadows = self._side_by_side(scan, 0)
            evidence.shadow_shap = float(shadows.max())
