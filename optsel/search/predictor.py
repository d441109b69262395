"""A fitted search as an ordinary scikit-learn classifier or regressor."""

from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from optsel.data.transformer import TableSelector
from optsel.landscape.landscape import Landscape
from optsel.models import is_estimator
from optsel.saved.frozen_model import Model
from optsel.targets import Classes, Target, kind_stored_as, stated_kinds
from optsel.targets.survival import Survival


def _has(method: str) -> Any:
    """Once fitted, what the model has. Before that, what it may come to have."""

    def check(search: Predictor) -> bool:
        if hasattr(search, "best_estimator_"):
            return hasattr(search.best_estimator_, method)
        if is_estimator(search.estimator):
            return hasattr(search.estimator, method)
        kind = search.kind_of_target()
        return method != "decision_function" and (kind is None or _NEEDS[method] == kind.ESTIMATOR_TYPE)

    return available_if(check)


_NEEDS = {"predict_proba": "classifier", "predict_survival": "survival"}


class Predictor(TableSelector):
    """A subclass has the parameters `task`, `scoring` and `estimator`, and its `fit` sets the attributes below."""

    task: str
    scoring: Any
    estimator: Any
    best_estimator_: Any
    landscape_: Landscape

    @property
    def model_(self) -> Model:
        raise NotImplementedError

    def kind_of_target(self) -> type[Target] | None:
        """None before `fit`, unless the parameters say."""
        if hasattr(self, "landscape_") and self.landscape_.search is not None:
            return kind_stored_as(self.landscape_.search.task)
        try:
            return next(iter(stated_kinds(self.task, self.scoring, self.estimator)), None)
        except ValueError, TypeError, AttributeError:  # A bad parameter is for `fit` to report.
            return None

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        if not hasattr(self.best_estimator_, "classes_"):
            raise AttributeError(
                "This search has no classes_, since y was not classes. Pass task='regression', so that scikit-learn "
                "knows that before fit too."
            )
        return np.asarray(self.best_estimator_.classes_)

    def predict(self, X: Any) -> np.ndarray:
        """The model's predictions. A frame needs only the selected columns, in any order."""
        return self.model_.predict(X)

    @_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """As `predict`, with a column for each of `classes_`."""
        return self.model_.predict_proba(X)

    @_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """That of your own estimator."""
        selected = self.model_.selected(X)
        return np.asarray(self.best_estimator_.decision_function(selected))

    @_has("predict_survival")
    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Rows by times: the chance of no event by then, of any kind."""
        return self.model_.predict_survival(X, times)

    @available_if(lambda search: (search.kind_of_target() or Survival) is Survival)
    def predict_incidence(self, X: Any, times: Any) -> np.ndarray:
        """Rows by times: the chance of the event of interest by then, which a competing event may rule out."""
        return self.model_.predict_incidence(X, times)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As in scikit-learn, accuracy for classes and R² for a quantity; for survival, the concordance."""
        selected, weights = self.model_.selected(X), {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self.best_estimator_.score(selected, y, **weights))

    def explain(self, X: Any, background: Any = None) -> Any:
        """A `shap.Explanation` over the chosen columns. See `Model.explain`."""
        return self.model_.explain(X, background)

    def __sklearn_tags__(self) -> Tags:
        """Until the task is known, it counts as a classifier.

        A regressor that is taken for one gets an error. A classifier that is not gets folds that lack classes, and
        its probabilities are read the wrong way round, both without a word.
        """
        tags, kind = super().__sklearn_tags__(), self.kind_of_target()
        estimator_type = (kind or Classes).ESTIMATOR_TYPE
        tags.no_validation = kind is None  # Any y will do.
        if estimator_type == "classifier":
            tags.estimator_type, tags.classifier_tags = estimator_type, ClassifierTags()
        elif estimator_type == "regressor":
            tags.estimator_type, tags.regressor_tags = estimator_type, RegressorTags()
        return tags
