"""Which of a column's terms, and which of a text's words, carry its effect in the final model."""

import numpy as np
import pandas as pd

from optsel.data.table import Encoded
from optsel.models.terms.term_model import TermModel, table_reader_in
from optsel.models.terms.words import Words
from optsel.saved.frozen_model import Model
from optsel.saved.reasons import outputs_of

_ANCHORS, _MOST_BINS, _MOST_WORDS = 4, 24, 10


def term_shares(model: Model) -> dict[str, dict[str, float]]:
    """For each column of several terms, the share of its effect's variance that each term tells by itself."""
    if (reader := _term_model(model)) is None:
        return {}
    rows, found = model.background, {}
    for column, expansion in reader.expansions_.items():
        is_own = reader.owner_ == column
        varied = (np.where(is_own, rows, anchor).view(Encoded) for anchor in rows[:_ANCHORS])
        effect = np.mean([outputs_of(model.estimator, each) for each in varied], axis=0)
        shares = pd.Series(
            [_explained(effect, term) for term in rows.T[is_own]], [term.name for term in expansion.terms]
        )
        shares = shares.groupby(level=0).max().sort_values(ascending=False, kind="stable")
        if len(shares) > 1 and shares.any():
            found[model.columns[column]] = shares.round(2).to_dict()
    return found


def _explained(effect: np.ndarray, term: np.ndarray) -> float:
    """The adjusted R² of the term's bins."""
    bins = pd.Series(term).fillna(np.inf).rank(method="dense")
    bins = np.ceil(bins * min(1, _MOST_BINS / bins.max()))
    left = effect - pd.DataFrame(effect).groupby(bins).transform("mean").to_numpy()
    total = effect.var(axis=0, ddof=1).sum()
    return float(max(0, 1 - np.square(left).sum() / (len(effect) - bins.nunique()) / total)) if total else 0.0


def strongest_words(model: Model) -> dict[str, list[str]]:
    if (reader := _term_model(model)) is None:
        return {}
    parts = ((column, part) for column, expansion in reader.expansions_.items() for part in expansion.parts)
    return {model.columns[column]: part.strongest(_MOST_WORDS) for column, part in parts if isinstance(part, Words)}


def _term_model(model: Model) -> TermModel | None:
    reader = table_reader_in(model.estimator) if model.is_built_in and model.columns else None
    return reader if isinstance(reader, TermModel) else None
