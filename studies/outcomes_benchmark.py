"""Survival, counts and quantiles: `python -m studies.outcomes_benchmark DATA [PART ...]`.

scikit-survival is GPL and no dependency of optsel. Run this in an environment of its own that has both,
and SurvSet.
"""

import argparse
import time
import warnings
from dataclasses import astuple
from functools import partial
from types import SimpleNamespace

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv import metrics as theirs
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.svm import FastSurvivalSVM
from threadpoolctl import threadpool_limits

from optsel import RelevanceFilter, SubsetSearch, assess
from optsel.data.dataset import prepare
from optsel.models.families.lasso import Lasso
from optsel.models.families.linear import GeneralisedLinearModel
from optsel.models.hazards import HazardModel
from optsel.targets.follow_up import kaplan_meier
from optsel.targets.predictions import ModelPredictions
from studies import tables
from studies.harness import geometric_mean, machine, print_table
from tests.support import known_truth

SHARED_WITH_SURVSET = ("pbc", "GBSG2", "whas500", "rott2")  # These were tuned on.


def load_survival(folder, name):
    X = pd.read_csv(f"{folder}/survival/{name}.csv.gz")
    return X, np.rec.fromarrays([X.pop("event") > 0, X.pop("duration") + 0.0], names="event,duration")


def as_numbers(train, test):
    both = pd.get_dummies(pd.concat([train, test]), drop_first=True).astype(float)
    both = both.fillna(both[: len(train)].median())
    scaler = StandardScaler().fit(both[: len(train)])
    return scaler.transform(both[: len(train)]), scaler.transform(both[len(train) :])


def partial_likelihood(risks, y):
    """For each column of risks."""
    order = np.argsort(-y["duration"], kind="stable")
    last = np.searchsorted(-y["duration"][order], -y["duration"], side="right") - 1
    return (risks - np.logaddexp.accumulate(risks[order], axis=0)[last])[y["event"]].sum(axis=0)


def own_tables(folder):
    return {name: load_survival(folder, name) for name in tables.index(f"{folder}/survival")}


def survset_tables():
    """Every other one of SurvSet's tables that have 200 to 4,000 rows, 7 to 200 columns and no time-varying ones."""
    from SurvSet.data import SurvLoader

    loader = SurvLoader()
    listed = loader.df_ds.query("not is_td and 200 <= n <= 4000 and 7 <= n_fac + n_num <= 200")["ds"]
    found = {}
    for name in sorted(set(listed) - set(SHARED_WITH_SURVSET))[::2]:
        X = loader.load_dataset(name)["df"].drop(columns="pid")
        found[name] = X, np.rec.fromarrays([X.pop("event") > 0, X.pop("time") + 0.0], names="event,duration")
    return found


def coxnet(train, y, test):
    """The penalty that five folds prefer by partial likelihood."""
    train, test = as_numbers(train, test)
    path = CoxnetSurvivalAnalysis(
        l1_ratio=0.9, alpha_min_ratio=0.05 if train.shape[1] > 50 else 0.001, n_alphas=50
    ).fit(train, y)
    merits = np.zeros(len(path.alphas_))
    for rows, _ in KFold(5, shuffle=True, random_state=0).split(train):
        risks = train @ CoxnetSurvivalAnalysis(l1_ratio=0.9, alphas=path.alphas_).fit(train[rows], y[rows]).coef_
        merits[: risks.shape[1]] += partial_likelihood(risks, y) - partial_likelihood(risks[rows], y[rows])
        merits[risks.shape[1] :] = -np.inf
    coefficients = path.coef_[:, merits.argmax()]
    return test @ coefficients, np.count_nonzero(coefficients)


def forest(train, y, test):
    model = RandomSurvivalForest(200, min_samples_leaf=10, low_memory=True, random_state=0)
    known, new = as_numbers(train, test)
    return model.fit(known, y).predict(new), train.shape[1]


def ours(train, y, test, estimator=None):
    search = SubsetSearch(estimator).fit(train, y)
    return search.predict(test), search.support_.sum()


def our_lasso(train, y, test):
    """The yardstick beside a held-out score."""
    model = Lasso().fit(prepare(train, y), list(range(train.shape[1])), {})
    return model.predict(test), len(model.estimator_.columns_used_)


def survival(args):
    against_coxnet(args, own_tables(args.data))


def survset(args):
    against_coxnet(args, survset_tables())


def against_coxnet(args, named_tables):
    methods = {
        "Coxnet": coxnet,
        "optsel": ours,
        "linear": partial(ours, estimator="linear"),
        "Our lasso": our_lasso,
        "Forest, all columns": forest,
    }
    methods, found = {name: methods[name] for name in methods if name not in args.skip}, {}
    for name, (X, y) in named_tables.items():
        for seed in range(args.first_seed, args.first_seed + 5):
            train, test, known, new = train_test_split(X, y, test_size=0.3, stratify=y["event"], random_state=seed)
            for method, run in methods.items():
                start = time.process_time()
                risks, size = run(train, known, test)
                seconds, score = (
                    time.process_time() - start,
                    theirs.concordance_index_censored(new["event"], new["duration"], risks)[0],
                )
                found.setdefault(name, {}).setdefault(method, []).append((score, size, seconds))
    means = np.array([[np.mean(runs, axis=0) for runs in table.values()] for table in found.values()])
    rows = [
        [name, *(f"{score:.3f} ({size:.0f}), {seconds:.2f} s" for score, size, seconds in row)]
        for name, row in zip(found, means)
    ]
    overall = [
        f"**{by[:, 0].mean():.3f}** ({geometric_mean(by[:, 1]):.1f}), {geometric_mean(by[:, 2]):.2f} s"
        for by in means.swapaxes(0, 1)
    ]
    print_table(["Table", *methods], [*rows, ["mean", *overall]])


def agreement(args):
    """The largest difference from scikit-survival's figure, over three tables with tied times."""
    gaps = []
    for name in ("gbsg2", "whas500", "rotterdam"):
        X, y = load_survival(args.data, name)
        X, target = as_numbers(X, X)[0], prepare(X, y).target
        model, cox = (
            HazardModel(GeneralisedLinearModel(alpha=1.0)).fit(X, y),
            CoxPHSurvivalAnalysis(alpha=1.0).fit(X, y),
        )
        times, risks = target.judged_times(), model.predict(X)
        sheet, curves = target.metric_sheet(ModelPredictions(model, X, None), None), model.predict_survival(X, times)
        at, lasting = kaplan_meier_estimator(y["event"], y["duration"])
        rounded = ModelPredictions(SimpleNamespace(predict=lambda X, model=model: model.predict(X).round(1)), X, None)
        differences = {
            "concordance, with tied risks": target.own_score(rounded, None)
            - theirs.concordance_index_censored(y["event"], y["duration"], rounded.point)[0],
            "time-dependent AUC": sheet["time_dependent_auc"] - theirs.cumulative_dynamic_auc(y, y, risks, times)[1],
            "integrated Brier score": sheet["integrated_brier"] - theirs.integrated_brier_score(y, y, curves, times),
            "Kaplan-Meier curve": kaplan_meier(y["duration"], y["event"], np.ones(len(y)), at) - lasting,
            "Cox coefficients": model.coef_ - cox.coef_,
            "predicted survival": curves - np.array([curve(times) for curve in cox.predict_survival_function(X)]),
        }
        gaps.append({figure: np.abs(difference).max() for figure, difference in differences.items()})
    print_table(
        ["Figure", "Largest difference"], [[name, f"{gap:.0e}"] for name, gap in pd.DataFrame(gaps).max().items()]
    )


def estimators(args):
    """scikit-survival's own, through the filter, the search and the assessment."""
    case, rows = known_truth.make("hazards", 0), []
    X = case.X[["s0", "s1", "s2", "c0", "c1", "n0", "n1", "n2"]]
    models = [
        CoxPHSurvivalAnalysis(),
        RandomSurvivalForest(10, min_samples_leaf=20),
        GradientBoostingSurvivalAnalysis(n_estimators=20),
    ]
    for model in (*models, FastSurvivalSVM(rank_ratio=0.5)):
        search = SubsetSearch(model, cv=3, n_trials=10, relevance=RelevanceFilter(estimator=model)).fit(X, case.y)
        found = assess(search, X, case.y, cv=2).metrics
        rows.append(
            [type(model).__name__, ", ".join(search.get_feature_names_out()), *(f"{value:.3f}" for value in found)]
        )
    print_table(["Estimator", "Selected", "Concordance", "Time-dependent AUC", "Integrated Brier score"], rows)


def noise(args):
    results = [
        SubsetSearch().fit(*astuple(known_truth.make("null_hazards", seed))[:2]).assessment_ for seed in range(12)
    ]
    print_table(
        ["Tables of noise", "Mean assessed concordance"], [[len(results), f"{np.mean([r.score for r in results]):.3f}"]]
    )


def scale(args):
    rng = np.random.default_rng(args.first_seed)
    X = pd.DataFrame(rng.normal(size=(100_000, 50))).add_prefix("x")
    ends = rng.exponential(np.exp(-(X.iloc[:, :6] @ np.geomspace(0.7, 0.1, 6) + 0.4 * X.x6 * X.x7)))
    followed, seconds = rng.exponential(size=len(X)), []
    for y in (ends <= followed, pd.DataFrame({"event": ends <= followed, "duration": np.minimum(ends, followed)})):
        start = time.process_time()
        SubsetSearch().fit(X, y)
        seconds.append(time.process_time() - start)
    print_table(
        ["100,000 × 50: binary, s", "Survival, s", "Ratio"], [[f"{s:.1f}" for s in (*seconds, seconds[1] / seconds[0])]]
    )


def counts(args):
    X, found = pd.read_csv(f"{args.data}/other/doctor_visits.csv.gz"), []
    y, X = X.pop("mdvis"), X.astype({name: "category" for name in X if not pd.api.types.is_numeric_dtype(X[name])})
    for seed in range(args.first_seed, args.first_seed + 5):
        train, test, known, new = train_test_split(X, y, test_size=0.3, random_state=seed)
        settings = {"objective": "poisson", "learning_rate": 0.05, "verbose": -1, "num_threads": 1, "num_leaves": 15}
        curve = lgb.cv(
            settings,
            lgb.Dataset(train, known),
            2000,
            stratified=False,
            callbacks=[lgb.early_stopping(50, verbose=False)],
        )
        booster = lgb.train(settings, lgb.Dataset(train, known), len(next(iter(curve.values()))))
        search = SubsetSearch(task="count").fit(train, known)
        found.append(
            [
                *(metrics.d2_tweedie_score(new, model.predict(test), power=1) for model in (booster, search)),
                search.support_.sum(),
            ]
        )
    every, own, size = np.mean(found, axis=0)
    print_table(
        ["doctor_visits: Poisson LightGBM", "optsel"], [[f"{every:.3f} ({X.shape[1]})", f"{own:.3f} ({size:.0f})"]]
    )


def quantiles(args):
    scorer, rows = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False), []
    for name in ("ames", "small/college", "small/diabetes"):
        splits = [tables.load_part(args.data, name).split(args.first_seed + seed) for seed in range(3)]
        covered = [
            np.mean(
                [
                    (test.y <= SubsetSearch(model, scoring=scorer).fit(train.X, train.y).predict(test.X)).mean()
                    for train, test in splits
                ]
            )
            for model in (None, "linear")
        ]
        rows.append([name, *(f"{share:.1%}" for share in covered)])
    print_table(["Test rows under the 0.9 quantile", "Default", "linear"], rows)


def wide(args):
    """A logistic regression of the user's, held to 20 columns."""
    model, rows = make_pipeline(StandardScaler(), LogisticRegression()), []

    def modules(seed):
        rng = np.random.default_rng(seed)
        y = np.arange(1100) % 2
        X = np.repeat(rng.normal(size=(1100, 600)), 10, axis=1) * 0.6 + 0.8 * rng.normal(size=(1100, 6000))
        X[:, :: 6000 // 60] += y[:, None] * rng.uniform(0.2, 0.9, 60)
        table = tables.Benchmark("modules", "binary", pd.DataFrame(X).add_prefix("g"), y, None)
        return table.rows(np.arange(100)), table.rows(np.arange(100, 1100))

    makers = {name: tables.load_part(args.data, name).split for name in ("small/allaml", "small/arcene", "colon")}
    for name, make in ({"100 × 6,000, 60 weak columns": modules} | makers).items():
        found = []
        for train, test in map(make, range(args.first_seed, args.first_seed + 5)):
            rivals = make_pipeline(SelectKBest(k=20), model), SubsetSearch(model, max_features=20)
            found.append(
                [
                    metrics.roc_auc_score(test.y, each.fit(train.X, train.y).predict_proba(test.X)[:, 1])
                    for each in rivals
                ]
            )
        rows.append([name, *(f"{score:.3f}" for score in np.mean(found, axis=0))])
    print_table(["Table", "SelectKBest", "optsel"], rows)


PARTS = {
    part.__name__: part for part in (survival, survset, agreement, estimators, noise, scale, counts, quantiles, wide)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--skip", nargs="+", default=[], help="methods of the survival part")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    with threadpool_limits(1):
        for part in args.parts:
            PARTS[part](args)


if __name__ == "__main__":
    main()
