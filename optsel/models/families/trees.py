"""Boosted trees: LightGBM sized to the data."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.data.table import take
from optsel.models.families.family import Family, Fitting, side_by_side
from optsel.models.families.fold_view import FoldView
from optsel.models.families.linear import Linear
from optsel.models.families.mixtures import others
from optsel.models.learner import Voter
from optsel.models.lightgbm_tables import aimed, booster_importance, lightgbm_objective, table_reader, visible
from optsel.targets import Target
from optsel.targets.predictions import ModelPredictions, Predictions

# LightGBM ignores a name that it does not know, and an alias of one that is already set.
_NATIVE_NAMES = (
    *("min_data_in_leaf", "min_sum_hessian_in_leaf", "min_gain_to_split", "lambda_l1", "lambda_l2", "path_smooth"),
    *("feature_fraction", "feature_fraction_bynode", "bagging_fraction", "bagging_freq", "extra_trees", "max_bin"),
    *("cat_smooth", "cat_l2", "min_data_per_group", "max_cat_threshold", "max_delta_step", "scale_pos_weight"),
)
_ALIASES = {"subsample": "bagging_fraction", "subsample_freq": "bagging_freq"}
# Parameters that LightGBM's scikit-learn interface handles itself.
_WRAPPER_ONLY = frozenset({"class_weight", "importance_type", "objective"})
# With fewer rows, splits at random thresholds beat the best ones, which follow noise.
_FEW_ROWS = 500
# On a tiny table, leaves shrink until a tree could have this many.
_LEAVES_THAT_FIT = 15
# Bins are found from this many quantiles of each column, which all subsets share, instead of from its rows.
_LANDMARKS, _MOST_LANDMARK_LEVELS = 400, 60
# The final model: in rounds times the learning rate, its longest training and how long it waits for a gain,
# which must be this share of the first loss.
_LONGEST_TRAINING, _PATIENCE, _LEAST_GAIN = 50, 1.2, 0.0005
_RATE, _ROWS_AT_THAT_RATE, _HIGHEST_RATE = 0.08, 30_000, 0.25
_MOST_COLUMNS_PER_TREE, _FEW_COLUMNS, _FEWEST_BINS = 300, 8, 15
_RATE_ON_FEW_ROWS, _COLUMNS_PER_FINAL_TREE, _MOST_MORE_ROUNDS = 0.12, 100, 1.25

_EXPLAINED_ROWS = 64
BEST_SPLITS = {"extra_trees": False, "learning_rate": 0.25}


class Trees(Family):
    KEY, name = "trees", "LightGBM"
    final_cost = 12

    def parameter_names(self) -> list[str]:
        return [*lgb.LGBMModel().get_params(), *_NATIVE_NAMES]

    def quick_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        booster = self._quick_booster(
            view, columns, _tuned(_quick_params(view.target, len(columns), self.seed), params)
        )
        return _answers(booster, view, columns)

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        if _WRAPPER_ONLY & params.keys():
            return self.model_predictions(data, columns, params, fold)
        return super().predictions(data, columns, params, fold)

    def model_predictions(
        self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold
    ) -> Predictions:
        if not (columns and _WRAPPER_ONLY & params.keys()):
            return super().model_predictions(data, columns, params, fold)
        quick = _tuned(_quick_params(data.target.rows(fold[0]), len(columns), self.seed), params)
        model = self.fit_built_in(table_reader(data.target)(**quick), data, columns, fold[0])
        return ModelPredictions(model, take(data.table.source, fold[1], columns), data.target.classes)

    def voters(self) -> Sequence[Voter]:
        return [Trees(seed=self.seed), *Linear(seed=self.seed).voters()]

    def importance(self, view: FoldView, columns: list[int]) -> np.ndarray:
        """Mean |SHAP value| in trees that take the best splits: random ones would lend every column some weight."""
        params = _quick_params(view.target, len(columns), self.seed) | BEST_SPLITS
        if len(view.train) < _FEW_ROWS:
            params |= {
                "learning_rate": 0.18,
                "n_estimators": 30 if view.target.n_classes <= 2 else 12,
                "max_bin": min(31, params["max_bin"]),
            }
            params["colsample_bytree"] = min(params["colsample_bytree"], 0.5 if len(columns) < 100 else 0.25)
        booster = self._quick_booster(view, columns, params)
        explained = np.random.default_rng(self.seed).permutation(len(view.train))[:_EXPLAINED_ROWS]
        cells, _, owner = view.inputs(columns)
        return booster_importance(booster, visible(cells[explained]), None, owner)

    def _quick_booster(self, view: FoldView, columns: list[int], params: dict[str, Any]) -> lgb.Booster:
        params = params | lightgbm_objective(view.target) | {"metric": "none", "feature_pre_filter": False}
        rounds = params.pop("n_estimators")
        booster = lgb.Booster(params, _training_rows(view, columns, params))
        for _ in range(rounds):
            booster.update()
        return booster

    def settled(
        self, target: Target, n_columns: int, fittings: Sequence[Fitting], params: Mapping[str, Any]
    ) -> tuple[Any, list[np.ndarray]]:
        final = _tuned(_final_params(target, n_columns, self.seed), params)
        if not fittings:
            return table_reader(target)(**final), []
        # Random thresholds suit smooth effects on few rows, but not steps.
        tries_both = final.get("extra_trees") and not params and n_columns <= _FEW_COLUMNS
        variants = [final, final | {"extra_trees": False}] if tries_both else [final]
        boosters, curves = zip(*(self._trained(fittings, variant, "n_estimators" in params) for variant in variants))

        def chosen_by(folds: Sequence[int]) -> tuple[int, int]:
            """The variant and its rounds."""
            totals = [curve[:, list(folds)].sum(axis=1) for curve in curves]
            variant = int(np.argmin([total.min() for total in totals]))
            return variant, len(totals[variant]) if "n_estimators" in params else int(totals[variant].argmin()) + 1

        def answers_of(at: int) -> np.ndarray:
            variant, rounds = chosen_by(others(at, len(fittings)))
            return _answers(boosters[variant][at], *fittings[at], rounds)

        with side_by_side(self.n_threads) as each:
            answers = each(answers_of, range(len(fittings)))
        variant, rounds = chosen_by(range(len(fittings)))
        if "n_estimators" not in params:  # All rows bear more rounds than a fold's.
            rounds = round(rounds * min(_MOST_MORE_ROUNDS, len(target.values) / len(fittings[0][0].train)))
        model = table_reader(target)(**variants[variant] | {"n_jobs": params.get("n_jobs", self.n_threads)})
        return model.set_params(n_estimators=rounds), answers

    def _trained(
        self, fittings: Sequence[Fitting], final: dict[str, Any], has_rounds: bool
    ) -> tuple[list[lgb.Booster], np.ndarray]:
        """Boost every fold in step until their loss has stopped falling. Returns the losses, rounds by folds."""
        losses: list[list[float]] = []
        lowest: list[float] = []
        started, rate = time.monotonic(), final["learning_rate"]
        patience = int(_PATIENCE / rate) + 1
        with side_by_side(self.n_threads) as each:
            boosters = each(lambda fitting: _validated_booster(fitting, final), fittings)
            for done in range(1, (final["n_estimators"] if has_rounds else int(_LONGEST_TRAINING / rate) + 1) + 1):
                losses.append(each(_loss_after_a_round, boosters))
                lowest.append(min([sum(losses[-1]), *lowest[-1:]]))
                has_stalled = done > patience and lowest[-1] + _LEAST_GAIN * abs(lowest[0]) > lowest[-1 - patience]
                # The fit on all rows comes after this, and takes about as long again.
                is_late = self.seconds is not None and time.monotonic() - started > self.seconds / 4
                if not has_rounds and (has_stalled or is_late):
                    break
        return boosters, np.array(losses)


def _loss_after_a_round(booster: lgb.Booster) -> float:
    booster.update()
    return float(booster.eval_valid()[0][2])


def _tuned(defaults: dict[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """LightGBM samples rows only at a frequency, which must be 0 under goss, and ignores an alias of what is set."""
    tuned = defaults | dict(params)
    if "goss" in (tuned.get("boosting_type"), tuned.get("data_sample_strategy")):
        return {name: value for name, value in tuned.items() if not name.startswith(("subsample", "bagging_f"))}
    for name, alias in _ALIASES.items():
        tuned |= {name: tuned.pop(alias)} if alias in tuned else {}
    return {"subsample_freq": 1} | tuned if "subsample" in params or "bagging_fraction" in params else tuned


def _native(final: dict[str, Any], target: Target) -> dict[str, Any]:
    params = {name: value for name, value in final.items() if name not in {"n_estimators", *_WRAPPER_ONLY}}
    return params | lightgbm_objective(target) | {"feature_pre_filter": False}


def _validated_booster(fitting: Fitting, final: dict[str, Any]) -> lgb.Booster:
    (view, columns), params = fitting, _native(final, fitting[0].target)
    train, validated = _training_rows(view, columns, params), view.validated
    weight = validated.exposed(view.test_weight)
    values, y = visible(view.inputs(columns, is_tested=True).cells), validated.response - view.level
    test = train.create_valid(values, y, weight, params=params)
    return lgb.Booster(params, train).add_valid(test, "validation")


def _training_rows(view: FoldView, columns: list[int], params: dict[str, Any]) -> lgb.Dataset:
    cells, categorical, _ = view.inputs(columns)
    y = view.target.response - view.level
    categories = np.flatnonzero(categorical).tolist()
    bins = _bins(view, columns, params)
    return lgb.Dataset(visible(cells), y, bins, view.weight, categorical_feature=categories, params=params)


def _bins(view: FoldView, columns: list[int], params: dict[str, Any]) -> lgb.Dataset | None:
    """None where finding them from the rows costs as little, or a column has several terms."""
    if len(view.train) < 2 * _LANDMARKS or params["max_bin"] > _LANDMARKS // 4 or view.expanded.intersection(columns):
        return None
    landmarks = [view.kept(("landmarks", column), partial(_landmarks, view, column)) for column in columns]
    categories = np.flatnonzero(view.table.categorical[columns]).tolist()
    return lgb.Dataset(np.column_stack(landmarks), categorical_feature=categories, params=params)


def _landmarks(view: FoldView, column: int) -> np.ndarray:
    """Quantiles, and among them every distinct value if there are few, so that a rare flag or level gets its bin."""
    values = np.sort(visible(view.table.values[view.train, column]))
    distinct = np.unique(values)
    if len(distinct) > _MOST_LANDMARK_LEVELS + 1:
        distinct = distinct[np.linspace(0, len(distinct) - 1, _MOST_LANDMARK_LEVELS).astype(int)]
    return np.append(distinct, values[np.linspace(0, len(values) - 1, _LANDMARKS - len(distinct)).astype(int)])


def _answers(booster: lgb.Booster, view: FoldView, columns: list[int], rounds: int | None = None) -> np.ndarray:
    answers = np.asarray(
        booster.predict(visible(view.inputs(columns, is_tested=True).cells), num_iteration=rounds, num_threads=1)
    )
    return np.column_stack([1 - answers, answers]) if view.target.n_classes == 2 else answers + view.level


def _quick_params(target: Target, n_columns: int, seed: int) -> dict[str, Any]:
    """Few, quick trees: they rank subsets as a long fit does, at a fraction of its cost."""
    n_rows = len(target.values)
    # A leaf must be able to hold a scarce outcome alone, or even a copy of the target could not be split on.
    smallest_leaf = min(n_rows // _LEAVES_THAT_FIT, target.n_scarce() // 2)
    params: dict[str, Any] = {
        "n_estimators": 30 if target.n_classes <= 2 else 15,
        "learning_rate": 0.25,
        "num_leaves": int(np.clip(np.sqrt(n_rows) / 4.5, 6, 63)),
        "min_child_samples": int(np.clip(smallest_leaf, 1, 20)),
        "colsample_bytree": min(1.0, _MOST_COLUMNS_PER_TREE * min(1, 2 / max(target.n_classes, 1)) / n_columns),
        "reg_lambda": 1.0,
        "max_bin": _most_bins(target, 63),
        "min_data_in_bin": 1,
        "min_data_per_group": int(np.clip(smallest_leaf, 1, 50)),
        "random_state": seed % 2**31,
        "n_jobs": 1,
        "deterministic": True,
        "force_row_wise" if n_columns < n_rows else "force_col_wise": True,
        "enable_bundle": n_columns > _MOST_COLUMNS_PER_TREE,
        "verbose": -1,
        **aimed(target.aim),
    }
    if n_rows < _FEW_ROWS:
        # Sampling rows also lets a tree start on an exactly balanced interaction, which offers no gain at the root.
        params |= {"extra_trees": True, "subsample": 0.8, "subsample_freq": 1}
        params["learning_rate"] = 0.18 if target.n_classes <= 2 else 0.35
        params["min_child_samples"] = min(10, params["min_child_samples"])
        params["colsample_bytree"] = min(params["colsample_bytree"], 0.7 if n_columns > 3 else 1.0)
    return params


def _most_bins(target: Target, most: int) -> int:
    """Each of many classes has trees of its own, and too few rows to place a split finely."""
    return (
        most if target.n_classes <= 2 else int(np.clip(len(target.values) / target.n_classes / 2, _FEWEST_BINS, most))
    )


def _final_params(target: Target, n_columns: int, seed: int) -> dict[str, Any]:
    """Many small steps. Each tree sees only some columns, unless so few are left that it needs them all."""
    n_rows, params = len(target.values), _quick_params(target, n_columns, seed)
    rate = min(_HIGHEST_RATE, _RATE * max(1, n_rows / _ROWS_AT_THAT_RATE) ** 0.9)
    params |= {"n_estimators": 60, "learning_rate": max(rate, _RATE_ON_FEW_ROWS) if n_rows < _FEW_ROWS else rate}
    params["colsample_bytree"] = min(params["colsample_bytree"], _COLUMNS_PER_FINAL_TREE / n_columns)
    if n_rows >= _FEW_ROWS:
        params["num_leaves"] = int(np.clip(np.sqrt(n_rows) / 3, 8, 63))
        params["colsample_bytree"] = min(params["colsample_bytree"], max(0.5, min(1.0, 6 / n_columns)))
        params["max_bin"] = _most_bins(target, 127)
        params.pop("force_row_wise", None)
        params["force_col_wise"] = True  # Quicker where a tree sees only some columns, and on several threads.
    return params
