"""The filter's answer: a status for every column, with the evidence in numbers and in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from optsel.data.table import Table
from optsel.relevance.counting import q_values
from optsel.relevance.evidence import Evidence
from optsel.store.schema import Relevance

# A column is tentative if its p-value is at most this, and either its q-value is too ...
_TENTATIVE_CUT = 0.5
# ... or chance would put no more than this many noise columns ahead of it.
_TENTATIVE_NOISE = 5

CUT_SHORT = "not confirmed before the time ran out"

_MANNERS = {
    "alone": "alone",
    "residual": "once the stronger columns are accounted for",
    "context": "together with {}",
    "pair": "together with {}",
    "model": "in the model",
}
_UNTESTED = {
    "status": "rejected",
    "q_value": 1.0,
    "shap": 0.0,
    "shadow_shap": 0.0,
    "why": "",
    "test": "",
    "statistic": 0.0,
    "evidence": -np.inf,
}


@dataclass(frozen=True, eq=False)
class Verdicts:
    """`report` has one row a column. `shadow_quantiles` holds, by test, 101 quantiles of the shadows' statistic.

    `complete` is False if a deadline cut the work short.
    """

    report: pd.DataFrame
    shadow_quantiles: dict[str, list[float]]
    complete: bool

    @classmethod
    def of(cls, record: Relevance) -> Verdicts:
        report = pd.DataFrame(record.report, index=pd.Index(record.columns, name="column"))
        return cls(report, record.shadow_quantiles, record.complete)

    def record(self) -> Relevance:
        return Relevance(self.report.index.tolist(), self.report.to_dict("list"), self.shadow_quantiles, self.complete)


def make_report(
    table: Table,
    evidence: Evidence,
    columns: list[int],
    originals: np.ndarray,
    unusable: dict[int, str],
    given: list[int],
) -> pd.DataFrame:
    """`columns` places the evidence's columns in the table; `originals` gives the first copy of each of the table's.

    A date or a text comes a second time, as its score. The better of its two verdicts stands.
    """
    names = table.names
    found = _findings(evidence, [names[j] for j in (*columns, *given)])
    taken: dict[int, int] = {}
    for at, j in enumerate(columns):
        if j in taken and found["status"][at] != "rejected":
            found["why"][at] += f", by its {'words' if table.kinds[j] == 'text' else 'calendar'}"
        taken[j] = max(taken.get(j, at), at, key=found["evidence"].__getitem__)
    report = {}
    for field, default in _UNTESTED.items():
        values = np.full(len(names), default, dtype=object if isinstance(default, str) else float)
        values[list(taken)] = np.broadcast_to(found[field], len(columns))[list(taken.values())]
        report[field] = values[originals]
    report["shap"] = np.bincount(np.array(columns, int), evidence.shap, len(names))[originals].astype(float)
    for j, original in enumerate(originals.tolist()):
        report["why"][j] = unusable.get(original, report["why"][j])
        if original != j:
            report["why"][j] += f"; a duplicate of {names[original]}"
    report["status"][given], report["q_value"][given], report["evidence"][given] = "given", np.nan, 3
    return pd.DataFrame(report, index=pd.Index(names, name="column"))


def cut_short(report: pd.DataFrame) -> pd.DataFrame:
    """A filter that did not finish has ruled out no column that it set out to test."""
    is_open = report["status"].eq("rejected") & np.isfinite(report["evidence"])
    return report.assign(status=report["status"].mask(is_open, "tentative"), why=report["why"].mask(is_open, CUT_SHORT))


def _findings(evidence: Evidence, names: Sequence[str]) -> dict[str, Any]:
    """`names` goes on with the given columns, which can be partners."""
    n_columns = len(evidence.confirmed)
    p_values, best = evidence.p_values, evidence.p_by_test.argmin(axis=0)
    q, tested = q_values(p_values), np.isfinite(p_values)
    tentative = (p_values <= _TENTATIVE_CUT) & ((q <= _TENTATIVE_CUT) | (p_values * n_columns <= _TENTATIVE_NOISE))
    tier = np.where(evidence.confirmed, 2, tentative.astype(int))
    statistic = evidence.statistics[best, np.arange(n_columns)]
    tests = np.where(tested, np.array(evidence.tests)[best], "").tolist()

    def why(j: int) -> str:
        if not tested[j]:
            return "not tested: the target holds nothing but a trend"
        if not tier[j] and evidence.echoes[j]:
            return "it only restates the given columns"
        if not tier[j]:
            return "no better than its shadows"
        partners = " and ".join(names[partner] for partner in evidence.partners.get((tests[j], j), []))
        verdict = "beats its shadows" if tier[j] == 2 else "ahead of most shadows, but not confirmed,"
        return f"{verdict} {_MANNERS[tests[j]].format(partners)}"

    # Confirmed columns' p-values sit at the floor that the number of copies sets, so SHAP orders them.
    order = np.lexsort((evidence.statistics[0], np.where(tier == 2, evidence.shap, -p_values), tier))
    return {
        "status": np.array(["rejected", "tentative", "confirmed"])[tier].tolist(),
        "q_value": q,
        "shap": evidence.shap,
        "shadow_shap": np.nan_to_num(evidence.shadow_shap),
        "why": [why(j) for j in range(n_columns)],
        "test": tests,
        "statistic": statistic,
        "evidence": tier + np.argsort(order) / (n_columns + 1),
    }
