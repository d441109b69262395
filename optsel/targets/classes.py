"""Two or more classes to tell apart. `values` indexes `classes`; of two, the positive one is the second."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from optsel.targets.aims import Aim
from optsel.targets.base import Target, TargetColumn
from optsel.targets.checks import checks_of_chances, cuts, roc_curve
from optsel.targets.metrics import Weight, is_for_numbers, neg_brier_score, neg_log_loss, roc_auc
from optsel.targets.predictions import Predictions
from optsel.targets.quantity import MOST_NUMBERED_CLASSES

MAX_CLASSES, _MOST_CURVES = 200, 8
# Each class costs the filter a scan, so further ones are merged into this many.
_MOST_SCANNED_CLASSES = 16
_MOST_MARKS = 5_000_000  # Past this many, each class has rows enough to show among those that it is merged with.
# In probability. A rare class bends within a part of its own share, or its predictions would all be lifted.
_WIDEST_BEND, _LEAST_SHARE = 0.05, 1e-9


class Classes(Target):
    TASK = "classification"
    STORED_TASKS = ("binary", "multiclass")
    ESTIMATOR_TYPE = "classifier"
    IS_CONTINUOUS, HAS_CLASSES, SCARCE_ROWS_KEPT = False, True, 1000

    classes: np.ndarray

    @classmethod
    def suits(cls, column: TargetColumn) -> bool:
        return True

    @classmethod
    def read(cls, column: TargetColumn, positive: Any, aim: Aim) -> Self:
        codes, labels = pd.factorize(column.labels)
        if len(labels) > MAX_CLASSES:
            raise ValueError(
                f"{len(labels):,} classes in y are past the limit of {MAX_CLASSES}. "
                "If y is a quantity, make it numeric; else merge rare classes."
            )
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError("y mixes text and numbers as class labels. Use one type.")
        classes = pd.Series(list(labels)).to_numpy()
        order = np.argsort(classes)
        if not all(map(_is_plain_label, classes)):
            classes = np.array(list(map(str, labels)), dtype=object)
        if positive is not None:
            order = _positive_last(classes, positive)
        return cls(np.argsort(order)[codes], column.name, classes[order])

    @property
    def task(self) -> str:
        return "binary" if self.n_classes == 2 else "multiclass"

    def reading(self) -> str:
        is_unusual = self.is_guessed and self.n_classes > MOST_NUMBERED_CLASSES and self.classes.dtype.kind in "iuf"
        return bool(is_unusual) * (
            f"y was read as {self.n_classes} classes, since neighbouring numbers do not go with like rows. "
            "If it is a quantity, set the task to regression."
        )

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.values]

    @property
    def strata(self) -> np.ndarray:
        return self.values

    def n_scarce(self) -> int:
        counts = np.bincount(self.values)
        return int(counts[counts > 0].min())

    def most_folds(self) -> int:
        """As many as leave two classes in every validation part."""
        counts = np.bincount(self.values, minlength=self.n_classes)
        second = np.argsort(counts)[-2]
        if counts[second] < 2:
            raise ValueError(f"Class {self.classes[second]} has {counts[second]} row(s), too few to split into folds.")
        return int(counts[second])

    def default_metric(self, varies_in_each_fold: bool, has_probabilities: bool, has_margins: bool) -> str:
        if varies_in_each_fold and (has_probabilities or has_margins):
            return "roc_auc" if self.n_classes == 2 else "roc_auc_ovr"
        return "neg_log_loss" if has_probabilities else "accuracy"

    def takes_metric(self, metric: str) -> bool:
        return not is_for_numbers(metric)

    def metric_sheet(self, predictions: Predictions, weight: Weight) -> dict[str, Any]:
        y, n = self.values, self.n_classes
        confusion = np.bincount(y * n + predictions.point, weight, n * n).reshape(n, n)
        sheet: dict[str, Any] = {"confusion": confusion.tolist()}
        if predictions.has_confidences:
            sheet["roc_auc"] = roc_auc(y, predictions, weight)
            if n == 2 and y.any():
                sheet["pr_auc"] = float(average_precision_score(y, predictions.confidences[:, 1], sample_weight=weight))
        if predictions.has_probabilities:
            sheet["log_loss"] = -neg_log_loss(y, predictions, weight)
            sheet["brier"] = -neg_brier_score(y, predictions, weight)
        return sheet

    def forecasts(self, predictions: Predictions) -> np.ndarray | None:
        return predictions.probabilities if predictions.has_probabilities else None

    def checks(self, forecasts: np.ndarray, weight: Weight) -> dict[str, Any]:
        """Of several classes, every row is asked about each."""
        truth, weight = self.encoded() > 0, np.ones(len(forecasts)) if weight is None else weight
        if self.n_classes == 2:
            positive = truth[:, 1], forecasts[:, 1], weight
            return checks_of_chances(*positive) | {"cuts": cuts(*positive)}
        found = checks_of_chances(truth.ravel(), forecasts.ravel(), weight.repeat(self.n_classes))
        commonest = np.argsort(-truth.sum(axis=0), kind="stable")[:_MOST_CURVES]
        by_class = {str(self.classes[c]): roc_curve(truth[:, c], forecasts[:, c], weight) for c in np.sort(commonest)}
        # Probabilities that sum to 1 are right on average over the classes, whatever the model.
        return found | {"roc": by_class, "net_benefit": None, "intercept": np.nan}

    @property
    def ratio_name(self) -> str | None:
        return "odds ratio" if self.n_classes == 2 else None

    def as_in_training(self, classes: np.ndarray | None, aim: Aim) -> Self:
        assert classes is not None
        code_of = {_as_text(label): code for code, label in enumerate(classes)}
        if unknown := [str(label) for label in self.classes if _as_text(label) not in code_of]:
            raise ValueError(f"y holds {unknown[:6]}, but the model knows only the classes {classes.tolist()[:12]}.")
        codes = np.array([code_of[_as_text(label)] for label in self.classes])
        return replace(self, values=codes[self.values], classes=classes)

    @classmethod
    def pooled_sheet(cls, sheets: Sequence[dict[str, Any]]) -> dict[str, float]:
        means = dict(pd.DataFrame(sheets).drop(columns="confusion", errors="ignore").mean())
        confusion = pooled_confusion(sheets)
        return means if confusion is None else means | _from_confusion(confusion)

    def constant_prediction(self, weight: Weight) -> np.ndarray:
        counts = np.bincount(self.values, weight, minlength=self.n_classes)
        return np.asarray(counts / counts.sum())

    def score_of_flag(self, flag: np.ndarray) -> float:
        if self.n_classes > 2:
            return 0.0
        return float(0.5 + abs(flag[self.values == 1].mean() - flag[self.values == 0].mean()) / 2)

    def encoded(self) -> np.ndarray:
        return (self.values[:, None] == np.arange(self.n_classes)).astype(float)

    @staticmethod
    def from_least_squares(fitted: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Values below 0 are bent up to it smoothly, which keeps their order."""
        bend = np.minimum(_WIDEST_BEND, mean / 4 + _LEAST_SHARE)
        shares = bend * np.logaddexp(0, fitted / bend) + np.finfo(float).tiny
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def row_losses(self, predictions: Predictions) -> np.ndarray:
        """Brier's score. A model that gives no probabilities is taken to be sure."""
        has_probabilities = predictions.has_probabilities
        probabilities = predictions.probabilities if has_probabilities else np.eye(self.n_classes)[predictions.point]
        of_truth = probabilities[np.arange(len(probabilities)), self.values]
        return np.asarray(np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_truth + 1)

    def simplified(self, rows: np.ndarray) -> tuple[Self, float]:
        codes = self._merged_codes()[rows]
        return replace(self, values=codes, classes=np.arange(max(2, codes.max() + 1))), 1.0

    def outcome(self) -> np.ndarray:
        """A mark for each class but the commonest."""
        codes = self._merged_codes()
        return (codes[:, None] == np.arange(1, codes.max() + 1)).astype(float)

    def whole_outcome(self) -> np.ndarray:
        present = np.unique(self.values)
        if len(present) <= _MOST_SCANNED_CLASSES or len(present) * len(self.values) > _MOST_MARKS:
            return self.outcome()
        return (self.values[:, None] == present[1:]).astype(float)

    def _merged_codes(self) -> np.ndarray:
        """The classes present, numbered from the commonest."""
        _, codes, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        place = np.argsort(np.argsort(-counts, kind="stable"))
        # At random: dealt out in turn, a column that rises with the class would have the same mean in every hand.
        hands = np.append(
            np.arange(_MOST_SCANNED_CLASSES), np.random.default_rng(0).integers(_MOST_SCANNED_CLASSES, size=MAX_CLASSES)
        )
        return np.asarray(hands[place[codes]])


def pooled_confusion(sheets: Sequence[dict[str, Any]]) -> np.ndarray | None:
    tables = [sheet["confusion"] for sheet in sheets if "confusion" in sheet]
    return np.sum(tables, axis=0) if tables else None


def _as_text(label: Any) -> str:
    return {"true": "1", "false": "0"}.get(str(label).lower(), str(label).removesuffix(".0"))


def _is_plain_label(label: Any) -> bool:
    """Classifiers refuse intervals, dates and fractions."""
    return isinstance(label, str | np.bool_) or (isinstance(label, Real) and not label % 1)


def _positive_last(classes: np.ndarray, positive: Any) -> np.ndarray:
    matches = np.array([label == positive or str(label) == str(positive) for label in classes])
    if len(classes) != 2 or not matches.any():
        raise ValueError(f"The positive class {positive!r} must be one of two classes, but y has {classes.tolist()}.")
    return np.argsort(matches)


def _from_confusion(confusion: np.ndarray) -> dict[str, float]:
    """Rows are true classes, columns predicted ones. A class that is never predicted has a precision of 0."""
    hits, actual, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    recall, precision, f1 = (hits / np.where(total > 0, total, 1) for total in (actual, called, (actual + called) / 2))
    found = {"accuracy": hits.sum() / actual.sum(), "balanced_accuracy": recall[actual > 0].mean()}
    if len(hits) > 2:
        return found | {"f1_macro": f1[actual > 0].mean()}
    return found | {
        "f1": f1[1],
        "precision_positive": precision[1],
        "recall_positive": recall[1],
        "precision_negative": precision[0],
        "recall_negative": recall[0],
    }
