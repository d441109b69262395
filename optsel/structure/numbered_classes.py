"""A target of whole numbers that are labels: each value has rows of its own kind, unlike those of the next value."""

import numpy as np

from optsel.data.dataset import Dataset
from optsel.structure.own_effects import OwnEffects, codes_of
from optsel.structure.profile import CHANCE, Profile, some_of
from optsel.targets.classes import MAX_CLASSES

_MOST_ROWS, _FEWEST_ROWS_EACH = 5000, 3
# Of what tells the values apart, the share that no smooth curve through them explains: near 1 for labels and near 0
# for a quantity. A sum such as 2a + b, with b a flag, comes to one half.
_ROUGH = 2 / 3


def are_numbered_classes(data: Dataset) -> bool:
    if not (data.target.is_guessed and data.target.IS_CONTINUOUS):
        return False
    rng = np.random.default_rng(0)
    rows = some_of(data.n_rows, _MOST_ROWS, rng)
    codes = codes_of(data.y[rows])
    n_values = codes.max() + 1
    if (data.y % 1).any() or not 3 < n_values <= min(MAX_CLASSES, len(rows) / _FEWEST_ROWS_EACH):
        return False
    profile = Profile.of(data.table, rng)
    ordered = profile.narrowed(
        np.flatnonzero(~data.table.categorical[profile.columns])
    )  # A category's codes are rough.
    effects, level = OwnEffects.of(codes, ordered.points(rows)), CHANCE / max(len(ordered.columns), 1)
    is_related = effects.p_between < level
    rough = np.minimum(effects.shares, effects.between)[is_related].sum()
    return bool((effects.p_rougher < level).any() and rough > _ROUGH * effects.between[is_related].sum() > 0)
