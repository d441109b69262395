"""Every test's evidence on every column, joined under one false discovery rate."""

from collections.abc import Mapping

import numpy as np

from optsel.relevance.counting import ShadowCounts, q_values


class Evidence:
    """A column's p-value is the least, over tests, of that test's p-value divided by its share of the rate.

    `chances` says how often each one's column of the table is tested. Its p-values count as many times.
    """

    def __init__(self, chances: np.ndarray, shares: Mapping[str, float], fdr: float) -> None:
        self.chances, n_columns = chances, len(chances)
        self.shares, self.fdr, self.tests = shares, fdr, list(shares)
        self.p_by_test = np.full((len(shares), n_columns), np.inf)
        self.statistics = np.zeros((len(shares), n_columns))
        self.partners: dict[tuple[str, int], list[int]] = {}
        self.counts_by_test: dict[str, ShadowCounts] = {}
        self.shap, self.shadow_shap = np.zeros(n_columns), np.nan
        self.echoes = np.zeros(n_columns, bool)  # The given columns explain all of these.
        self.confirmed = np.zeros(n_columns, bool)

    @property
    def p_values(self) -> np.ndarray:
        return self.p_by_test.min(axis=0)

    @property
    def undecided(self) -> np.ndarray:
        return np.flatnonzero(~self.confirmed)

    def strongest(self) -> np.ndarray:
        """The confirmed columns, by the largest z-score that a scan gave them."""
        columns = np.flatnonzero(self.confirmed)
        scans = [test != "model" for test in self.tests]
        return columns[np.argsort(-self.statistics[scans][:, columns].max(axis=0, initial=0), kind="stable")]

    def would_confirm(self, test: str, columns: np.ndarray, p_values: np.ndarray) -> np.ndarray:
        """Which of these columns would be confirmed, had the test given them these p-values."""
        return self._confirmed_by(self._with(test, columns, p_values))[columns]

    def enter(self, test: str, columns: np.ndarray, counts: ShadowCounts) -> None:
        """A repeated test replaces its earlier result, so that an undecided column gets no second chance for free."""
        self.p_by_test = self._with(test, columns, counts.p_values())
        self.statistics[self.tests.index(test), columns] = counts.real
        self.counts_by_test[test] = counts
        self.confirmed = self._confirmed_by(self.p_by_test)

    def enter_p_value(self, test: str, column: int, p_value: float) -> None:
        """For a column whose shadows are no fair match. It replaces their verdict."""
        self.p_by_test = self._with(test, np.array([column]), np.array([p_value]))
        self.confirmed = self._confirmed_by(self.p_by_test)

    def _with(self, test: str, columns: np.ndarray, p_values: np.ndarray) -> np.ndarray:
        p_by_test = self.p_by_test.copy()
        p_by_test[self.tests.index(test), columns] = p_values * self.chances[columns] / self.shares[test]
        return p_by_test

    def _confirmed_by(self, p_by_test: np.ndarray) -> np.ndarray:
        return q_values(p_by_test.min(axis=0)) <= self.fdr
