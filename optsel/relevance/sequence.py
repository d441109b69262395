"""The order of the tests, and how many shadow copies each one draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import ceil
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.seeds import derive_seed
from optsel.models.lightgbm_tables import unit_mean
from optsel.parallel.progress import StagedProgress
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.counting import ShadowCounts, against_own_shadows
from optsel.relevance.covariates import Covariates
from optsel.relevance.dependence import is_merely_sorted, memory
from optsel.relevance.evidence import Evidence
from optsel.relevance.forward_scores import ForwardScores
from optsel.relevance.residuals import residuals
from optsel.relevance.responses import Response, alike_across_gaps, make_responses
from optsel.relevance.scans.context import ContextScan
from optsel.relevance.scans.model import ModelScan, ShapModel
from optsel.relevance.scans.pair import PairScan
from optsel.relevance.scans.single import Probe, SingleScan, make_probes
from optsel.relevance.shadows import Shadows
from optsel.relevance.terms import make_terms

type Scan = Callable[[np.ndarray], np.ndarray]

# Each test's share of the false discovery rate. The rest is held back, as later tests depend on earlier findings.
SHARES = {"alone": 0.2, "residual": 0.4, "context": 0.07, "pair": 0.15, "model": 0.08}
SHAP_ALONE = {"model": 1.0}

# A costly test goes on only for a column this many times a typical copy's best: nothing less would outlast the copies.
_LEADS = {"context": 1.1, "pair": 1.1, "model": 2.0}
# In multiples of the luckiest shadow's z-score: a pair that needs no more rows, and what a sample should leave it.
_GLARING = 2.0
_SAFE_LEAD = 1.35
_AMPLE_COPIES = 400
_MOST_PASSES, _COPIES_BETWEEN_LOOKS = 4, 5
_MOST_MEMORY = 0.3
# The fewest and most copies in a batch. A test can stop only between batches.
_CHEAP_BATCH, _COSTLY_BATCH = (8, 64), (1, 16)
_WORK_PER_BATCH = 2_000_000
_WORK_PER_SCAN = 40_000_000


class ScanSequence:
    """Gathers evidence. It may be stopped at any point: what it has by then is valid, but weaker."""

    def __init__(
        self,
        data: Dataset,
        columns: np.ndarray,
        scores: ForwardScores,
        given: list[int],
        evidence: Evidence,
        estimator: Any,
        seed: int,
        executor: TimedExecutor,
        progress: StagedProgress,
    ) -> None:
        stated, weight = data, unit_mean(data.target.exposed(data.weight))
        data = replace(data, target=data.target.scanned(), weight=weight)
        self.data, self.stated, self.scores, self.evidence = data, stated, scores, evidence
        self.estimator, self.seed, self.executor, self.progress = estimator, seed, executor, progress
        whole = len(columns) == len(data.table.names) and not data.table.is_lazy
        self.values = data.table.values if whole else data.table.values[:, columns]
        self.values = np.hstack([self.values, scores.values]) if scores.columns else self.values
        self.n_columns, self.n_cells = self.values.shape[1], self.values.size
        categorical = np.append(data.table.categorical[columns], np.zeros(len(scores.columns), bool))
        self.terms = make_terms(self.values, categorical, executor)
        self.given = Covariates.of(data, given, self.terms, executor) if given else None
        if self.given is not None:
            self.terms, evidence.echoes = self.given.adjusted(self.terms, self.values)
        self.shadows = Shadows(data.n_rows, data.groups, data.time, seed)
        if self.shadows.layout == "groups" and is_merely_sorted(self.values, data.y, self.shadows):
            self.shadows = Shadows(data.n_rows, data.groups, data.time, seed, keeps_order=False)
        self.outcome = data.target.outcome()
        self.left = (
            residuals(data, stated, self.values, self.terms, columns[:0], self.given, executor)
            if given
            else self.outcome
        )
        self.responses = make_responses(self.left, data, self.shadows, self.given)
        self.model = ShapModel(
            data if estimator is None else stated,
            columns,
            given,
            self.terms,
            estimator,
            evidence.shares == SHAP_ALONE,
            seed,
            executor,
        )
        self.residuals: list[Response] = []
        self._explained_by = -1 if given else 0  # A column may act together with a given one.

    @property
    def _is_rate(self) -> bool:
        return not (self.data.target.IS_CONTINUOUS or self.data.target.HAS_CLASSES)

    @cached_property
    def probes(self) -> list[Probe]:
        return make_probes(self.terms, self.shadows, self.executor)

    def run(self) -> None:
        if self.model.decides:
            return self._decide_by_shap()
        stages = [
            (0.3, self._scan_alone),
            (0.5, self._follow_up),
            (0.75, self._scan_pairs),
            (0.8, self._follow_up),
            (0.95, self._scan_model),
            (0.99, self._follow_up),
        ]
        self._in_stages(stages)

    def _in_stages(self, stages: Sequence[tuple[float, Callable[[], None]]]) -> None:
        """Each with the share of the usual time that has passed by its end."""
        for end, stage in stages:
            self.progress.begin(end)
            stage()
            self.progress.advance(1)

    def _scan_alone(self) -> None:
        whole = self.data.target.whole_outcome()
        has_more = self.given is None and whole.shape != self.outcome.shape
        self._scan_singles(
            "alone", make_responses(whole, self.data, self.shadows, None) if has_more else self.responses
        )
        for at, column in enumerate(self.scores.columns if self.shadows.timed else ()):
            if self.data.table.kinds[column] == "date":
                own = self.n_columns - len(self.scores.columns) + at
                self.evidence.enter_p_value("alone", own, self.scores.p_value(at, self.left))

    def _follow_up(self) -> None:
        """Look again beside the confirmed columns, for as long as that finds more."""
        evidence = self.evidence
        for _ in range(_MOST_PASSES):
            if evidence.confirmed.sum() <= self._explained_by or evidence.confirmed.all():
                return
            confirmed = evidence.strongest()
            self._explained_by = len(confirmed)
            self.residuals = make_responses(self._left_by(confirmed), self.data, self.shadows, self.given)
            self._scan_singles("residual", self.residuals if len(confirmed) else [])
            if self._is_due("context") and self.residuals:
                tested = evidence.undecided
                scan = ContextScan(self.terms, tested, confirmed, self.residuals[0])
                self._race("context", scan, partial(self._real, scan), scan.work)
                evidence.partners |= {("context", j): found.tolist() for j, found in scan.partners().items()}

    def _left_by(self, confirmed: np.ndarray) -> np.ndarray:
        left = residuals(self.data, self.stated, self.values, self.terms, confirmed, self.given, self.executor)
        if self.terms.has_gaps and self.data.target.IS_CONTINUOUS and not self.shadows.timed:
            return alike_across_gaps(left, np.isnan(self.values[:, confirmed]))
        return left

    def _is_due(self, test: str) -> bool:
        return test in self.evidence.shares and not self.evidence.confirmed.all()

    def _scan_singles(self, test: str, responses: list[Response]) -> None:
        if not self._is_due(test) or not responses:
            return
        evidence, tested = self.evidence, self.evidence.undecided
        robust = self.data.weight is not None or self.shadows.timed or self.given is not None
        scan = SingleScan(self.probes, responses, self.n_columns, robust, self.executor)
        n_parts = sum(response.values.shape[1] for response in responses)
        # More copies than the fewest that can confirm a column sharpen the p-values, so cheap tables get them.
        planned = max(2 * self._fewest_copies(test), min(_AMPLE_COPIES, _WORK_PER_SCAN // (self.n_cells * n_parts)))
        batch = int(np.clip(_WORK_PER_BATCH // (max(self.data.n_rows, self.n_columns) * n_parts), *_CHEAP_BATCH))
        for counts in self._count_shadows(test, scan, partial(self._real, scan), planned, batch):
            if not evidence.would_confirm(test, tested, counts.p_values(planned)).any():
                break

    def _scan_pairs(self) -> None:
        if not self._is_due("pair") or not self.responses or self.n_columns < 2:
            return
        scan, real = self._pair_scan()
        # The z-score that the luckiest pair of all the copies will reach.
        luck = np.sqrt(2 * np.log(self.n_columns**2 * self._fewest_copies("pair")))
        glaring = real > _GLARING * luck
        if glaring.any() and scan.work > _WORK_PER_BATCH:
            # Glaring pairs still win on a sample of the rows. The full scan then seldom needs more than a copy.
            sampled, found = self._pair_scan(share=(_SAFE_LEAD * luck / real[glaring].min()) ** 2)
            self._race("pair", sampled, lambda: found * glaring, sampled.work)
            self._follow_up()
            if not self._is_due("pair"):
                return
            scan, real = self._pair_scan()
        self._race("pair", scan, lambda: real, scan.work)

    def _pair_scan(self, share: float = 1.0) -> tuple[PairScan, np.ndarray]:
        tested = self.evidence.undecided
        # The residual uncovers weak pairs, but hides those that the confirmed columns make redundant.
        responses = self.responses[:1] + self.residuals[:1]
        if self._is_rate:  # There, a confirmed column's effect grows with whatever lengthens the exposure.
            responses = responses[-1:]
        scan = PairScan(self.terms, tested, responses, self.seed, self.executor, share)
        real, partners = scan.real()
        self.evidence.partners |= {("pair", j): [int(partners[j])] for j in tested.tolist()}
        return scan, real * ~self.evidence.confirmed

    @cached_property
    def _drifts(self) -> bool:
        """Trees would use any drifting column as a clock for a drifting target, and a shifted clock is a worse one."""
        return self.shadows.timed and memory(self.outcome - self.outcome.mean(axis=0), self.shadows) > _MOST_MEMORY

    def _model_scan(self) -> ModelScan:
        blank = Response(np.zeros((self.data.n_rows, 1)), self.shadows)
        guide = ((self.residuals if self.given is None else []) or self.responses or [blank])[0]
        if self.given is not None and self.shadows.dependent and not self._drifts:
            guide = (self.responses or [blank])[-1]  # Trees see the columns' levels, not their local differences.
        learns_guide = self.given is not None or (self.model.decides and self._drifts)
        return ModelScan(self.model, self.evidence.undecided, self.evidence.strongest(), guide, learns_guide)

    @property
    def _is_model_fair(self) -> bool:
        """The user's model takes the columns as they are, and would credit those that echo the given ones."""
        return not self._drifts and (self.given is None or self.estimator is None)

    def _scan_model(self) -> None:
        """Whether or not it decides anything, it gives the importances that are reported."""
        evidence, scan = self.evidence, self._model_scan()

        def real() -> np.ndarray:
            evidence.shap = self._real(scan)
            return evidence.shap

        if self._is_model_fair and self._is_due("model"):
            self._race("model", scan, real, _WORK_PER_BATCH)
            evidence.shadow_shap = float(np.median(evidence.counts_by_test["model"].maxima))
        else:
            self.executor.check()
            evidence.shap, shadows = self._side_by_side(scan, 0)
            evidence.shadow_shap = float(shadows.max())

    def _decide_by_shap(self) -> None:
        """Each copy is fitted beside the real columns, so that both meet what the strong ones leave."""
        if self.estimator is not None and not self._is_model_fair:
            raise ValueError(
                "With given columns or a drifting target, shadows are no fair match in your own estimator. "
                "Leave out estimator, or tests='shap'."
            )
        evidence, scan, planned, fits = self.evidence, self._model_scan(), self._fewest_copies("model"), []
        self.progress.begin(0.99)
        for fit in self.executor.map(partial(self._side_by_side, scan), range(planned)):
            fits.append(fit)
            self.progress.advance(len(fits) / planned)
            if len(fits) % _COPIES_BETWEEN_LOOKS == 0 or len(fits) == planned:
                real, shadows = np.swapaxes(fits, 0, 1)
                evidence.shap, evidence.shadow_shap = real.mean(axis=0), float(np.median(shadows.max(axis=1)))
                evidence.enter("model", scan.tested, counts := against_own_shadows(evidence.shap, shadows))
                if not evidence.would_confirm("model", scan.tested, counts.p_values(planned)).any():
                    return

    def _side_by_side(self, scan: ModelScan, number: int) -> np.ndarray:
        # With one seed for all, the same real columns would be lucky in every fit.
        return scan.side_by_side(self.shadows.draw(1, len(SHARES), number)[0], derive_seed(self.seed, number))

    def _real(self, scan: Scan) -> np.ndarray:
        return scan(self.shadows.real())[0]

    def _race(self, test: str, scan: Scan, real: Callable[[], np.ndarray], work: int) -> None:
        """Draw copies until each column that leads is confirmed or beaten (Besag and Clifford's sequential test)."""
        tested, batch = self.evidence.undecided, int(np.clip(_WORK_PER_BATCH // max(1, work), *_COSTLY_BATCH))
        for counts in self._count_shadows(test, scan, real, self._fewest_copies(test), batch):
            leading = (counts.beaten_by == 0) & (counts.real > _LEADS[test] * np.median(counts.maxima))
            if self.evidence.confirmed[tested[leading]].all():
                break

    def _count_shadows(
        self, test: str, scan: Scan, real: Callable[[], np.ndarray], planned: int, batch: int
    ) -> Iterator[ShadowCounts]:
        """Test the undecided columns, entering the result in the evidence after each batch of copies."""

        def shadow(start: int) -> np.ndarray:
            return scan(self.shadows.draw(min(batch, planned - start), list(SHARES).index(test), start))

        tested = self.evidence.undecided
        jobs: list[Callable[[], np.ndarray]] = [real, *(partial(shadow, start) for start in range(0, planned, batch))]
        results = self.executor.map(lambda job: job(), jobs)
        counts = ShadowCounts(next(results)[tested])
        for found in results:
            counts.add(found[:, tested])
            self.evidence.enter(test, tested, counts)
            self.progress.advance(counts.n_copies / planned)
            yield counts

    def _fewest_copies(self, test: str) -> int:
        """Enough to confirm a column when no other is confirmed."""
        return ceil(self.evidence.chances.max() / (self.evidence.fdr * self.evidence.shares[test]))
