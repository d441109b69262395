"""What the explored subsets say about each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_

import numpy as np
import pandas as pd

from optsel.landscape.leaderboard import MOST_MINIMAL, Leaderboard
from optsel.plugin.equivalence import EFFECT_ERRORS, mean_and_error
from optsel.plugin.search_space import SearchSpace
from optsel.store.schema import Finding

_MOST_ANCHORS = 60
# To call a column indispensable, this many others must have failed to replace it, by this many standard errors.
_GENEROUS, _CLEAR_ERRORS = 8, 2.0


@dataclass(frozen=True)
class _Role:
    role: str
    effect: float = np.nan
    effect_se: float = np.nan
    stand_ins: tuple[str, ...] = ()
    recovers: tuple[float, ...] = ()


@dataclass(frozen=True)
class Examined:
    """The chosen subset, and the finding on each of its switches that was examined."""

    chosen: int
    findings: dict[int, Finding]

    def alternatives(self, explored: list[int]) -> list[int]:
        """`explored` starts with the search's own choice. On a single swap, only the examination is believed."""
        swaps = [
            self.chosen ^ 1 << i | 1 << swap.switch for i, found in self.findings.items() for swap in found.stand_ins
        ]
        others = explored[1:] if explored[0] == self.chosen else []
        others = [
            mask for mask in others if (mask ^ self.chosen).bit_count() > 2 and all(swap & ~mask for swap in swaps)
        ]
        return [self.chosen, *swaps, *others]

    def verdicts(self, verdicts: pd.Series, masks: list[int], alternatives: list[int]) -> pd.Series:
        """By row of the history. A few folds' scores give way to the examination's comparison by row."""
        needed = sum(1 << i for i, found in self.findings.items() if found.is_needed)
        needed &= reduce(and_, alternatives)
        is_listed = np.array([masks[row] in alternatives[1:] for row in verdicts.index])
        lacks_needed = np.array([bool(needed & ~masks[row]) for row in verdicts.index])
        verdicts = verdicts.mask((verdicts == "as good") & lacks_needed, "undecided")
        return verdicts.mask((verdicts != "no score") & is_listed, "as good")

    def role(self, i: int, inferred: _Role, is_relevant: bool, alternatives: list[int], space: SearchSpace) -> _Role:
        def name(switch: int) -> str:
            return space.columns[space.members[switch][0]] if len(space.members[switch]) == 1 else space.labels[switch]

        is_held = [bool(mask >> i & 1) for mask in alternatives]
        if (found := self.findings.get(i)) is not None:
            own = "needed" if found.is_needed else "minor" if found.is_minor else "undecided"
            own = "indispensable" if found.is_indispensable else own
            names, shares = [name(swap.switch) for swap in found.stand_ins], [swap.recovers for swap in found.stand_ins]
            return _Role(own if all(is_held) else "replaceable", found.effect, found.error, tuple(names), tuple(shares))
        role = "not examined" if all(is_held) else "replaceable"
        if not any(is_held):
            role = "redundant" if is_relevant else "no evidence"
            role = inferred.role if inferred.role == "not examined" else role
        swaps = (
            one ^ other for one, held in zip(alternatives, is_held) if held for other in alternatives if other & ~one
        )
        pairs = [swap ^ 1 << i for swap in swaps if swap.bit_count() == 2 and swap >> i & 1]
        replaced = tuple(dict.fromkeys(name(pair.bit_length() - 1) for pair in pairs))
        return _Role(role, inferred.effect, inferred.effect_se, replaced, (np.nan,) * len(replaced))


def column_roles(
    leaderboard: Leaderboard, chosen: Sequence[str], relevance: pd.DataFrame | None, examined: Examined | None
) -> pd.DataFrame:
    """Without an examination, roles are inferred from whichever subsets happened to be tried."""
    space, masks = leaderboard.space, leaderboard.history.masks
    status = [""] * len(space.columns) if relevance is None else relevance["status"].tolist()
    roles = [_Role("no evidence" if verdict == "rejected" else "not examined") for verdict in status]
    evidence = _Evidence(leaderboard)
    alternatives = examined.alternatives([masks[row] for row in leaderboard.alternatives()]) if examined else []
    for i, members in enumerate(space.members):
        is_relevant = any(status[column] == "confirmed" for column in members)
        role = evidence.role(i, is_relevant)
        role = replace(role, recovers=(np.nan,) * len(role.stand_ins))
        role = role if examined is None else examined.role(i, role, is_relevant, alternatives, space)
        for column in members:
            roles[column] = role
    for column in space.always:
        roles[column] = _Role("always")
    table = pd.DataFrame([vars(role) for role in roles], index=pd.Index(space.columns, name="column"))
    table.insert(0, "selected", table.index.isin(chosen))
    for at, (end, sign) in enumerate((("effect_low", -1), ("effect_high", 1)), 4):
        table.insert(at, end, table["effect"] + sign * EFFECT_ERRORS * table["effect_se"])
    return table if relevance is None else table.assign(relevance=status)


class _Evidence:
    def __init__(self, leaderboard: Leaderboard) -> None:
        history = leaderboard.history
        self._leaderboard, self._history = leaderboard, history
        self._on = history.switched_on(np.arange(len(history.masks)))
        self._scored = np.isfinite(leaderboard.estimates)
        self._alternatives = leaderboard.alternatives()
        self._good = [*self._alternatives, *leaderboard.minimal_rows(leaderboard.as_good, MOST_MINIMAL)]
        by_score = np.argsort(-np.where(history.complete, leaderboard.estimates, -np.inf), kind="stable")
        self._anchors = [*self._alternatives, *by_score[: min(_MOST_ANCHORS, history.complete.sum())]]

    def role(self, i: int, is_relevant: bool) -> _Role:
        effect = self._effect(i)
        holders = [row for row in self._alternatives if self._on[row, i]]
        if not holders:
            if not (self._on[:, i] & self._scored).any():
                return _Role("not examined")
            return _Role("redundant" if is_relevant else "no evidence", *effect)
        if stand_ins := self._stand_ins(i, holders[0]):
            return _Role("replaceable", *effect, stand_ins)
        return _Role(self._need(i, holders[0]), *effect)

    def _stand_ins(self, i: int, holder: int) -> tuple[str, ...]:
        """What the nearest good subsets without this switch hold in its place."""
        held, space = self._history.masks[holder], self._leaderboard.space
        without = [row for row in self._alternatives if not self._on[row, i]]
        without = without or [row for row in self._good if not self._on[row, i]]
        changes = {self._history.masks[row] & ~held: (self._history.masks[row] ^ held).bit_count() for row in without}
        nearest = [added for added, distance in changes.items() if distance == min(changes.values())]
        return tuple(dict.fromkeys(name for added in nearest for name in space.switched_names(added)))

    def _need(self, i: int, holder: int) -> str:
        """Indispensable takes a clear loss even with other columns let in; one failed drop is not enough."""
        leaderboard, others = self._leaderboard, self._on[holder].copy()
        others[i] = False
        lacking = ~self._on[:, i] & self._scored
        if (lacking & ~leaderboard.comparison.worse).any():
            return "undecided"
        comparison, outside = leaderboard.comparison, ~self._on[holder]
        is_generous = self._on[:, outside].sum(axis=1) >= min(outside.sum(), _GENEROUS)
        tests = lacking & self._on[:, others].all(axis=1) & is_generous
        if not tests.any():
            return "indispensable" if len(others) == 1 else "not examined"
        is_clear = comparison.gap[tests] - _CLEAR_ERRORS * comparison.error[tests] > comparison.tolerance
        return "indispensable" if is_clear.all() else "undecided"

    def _effect(self, i: int) -> tuple[float, float]:
        """The score with the switch less the score without it, beside the best subset that has such a twin."""
        leaderboard = self._leaderboard
        anchors = sorted(self._anchors, key=lambda row: not (row in self._alternatives and self._on[row, i]))
        for row in anchors:
            for twin in self._history.rows_of.get(self._history.masks[row] ^ 1 << i, ()):
                if self._scored[twin]:
                    gap, error = mean_and_error(leaderboard.scores[row] - leaderboard.scores[twin], leaderboard.n_folds)
                    paired = np.isfinite(leaderboard.scores[row] - leaderboard.scores[twin]).sum()
                    gap = gap if paired else leaderboard.values[row] - leaderboard.values[twin]
                    sign = self._history.signs[0] * (1 if self._on[row, i] else -1)
                    return float(sign * gap), float(error) if paired > 1 else np.nan
        return np.nan, np.nan
