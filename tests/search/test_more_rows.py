"""Close calls on a tall table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, mean_pinball_loss

from optsel import SubsetSearch
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.search.examining.contrasts import PairedFits, Run
from optsel.search.growing.ladder import Ladder
from optsel.search.growing.stepwise import on_more_rows
from optsel.search.problem import Problem

WEAK, NOISE, COPY = 3, 4, 5
PINBALL = make_scorer(mean_pinball_loss, alpha=0.8, greater_is_better=False)


def tall(n_rows, weak=0.1, seed=0):
    """A strong pair and a line, a weak curve, noise, and a noisy copy of half of the pair."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    X[:, COPY] = 0.95 * X[:, 0] + 0.3 * X[:, COPY]
    return X, X[:, 0] * X[:, 1] + X[:, 2] + weak * (np.abs(X[:, WEAK]) - 0.8) / 0.6, rng


def problem_of(X, y, **options):
    options = SubsetSearch(**options).options()
    return Problem.of(options, options.prepare(X, y, groups=False, time=False))


def ladder_of(problem):
    return Ladder.of(problem, Pool(problem.data), range(6), TimedExecutor())


def test_a_weak_column_that_the_sample_misses_is_chosen_and_called_indispensable():
    X, signal, rng = tall(60_000, weak=0.06)
    search = SubsetSearch().fit(X[:, :COPY], signal + rng.normal(size=len(X)))
    roles = search.landscape_.features().query("selected")
    assert roles["role"].to_dict() == dict.fromkeys(["x0", "x1", "x2", "x3"], "indispensable")
    assert roles.loc["x3", "effect_low"] > 0
    assert roles.loc["x3", "effect"] == pytest.approx(0.06**2 / 3, rel=0.5)


def test_noise_leaves_the_pick_and_a_copy_stays_out():
    X, signal, rng = tall(25_000)
    ladder = ladder_of(problem_of(X, signal + rng.normal(size=len(X))))
    report = pd.DataFrame({"status": ["confirmed"] * 4 + ["rejected", "confirmed"], "why": ""})
    order, size = on_more_rows(ladder, report, [0, 1, 2, NOISE, COPY, WEAK], 4)
    assert sorted(order[:size]) == [0, 1, 2, WEAK]


def test_a_column_that_only_trees_can_use_stays():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(25_000, 6))
    y = X[:, 0] + (np.abs(X[:, 1] * 8 % 2 - 1) > 0.5) + 0.3 * rng.normal(size=len(X))
    report = pd.DataFrame({"status": ["confirmed"] * 2 + ["rejected"] * 4, "why": ""})
    assert on_more_rows(ladder_of(problem_of(X, y)), report, list(range(6)), 2)[1] == 2


def test_a_clear_call_stays_on_few_rows_and_a_close_one_gets_all():
    X, signal, rng = tall(50_000, weak=0)
    problem = problem_of(X, signal + rng.normal(size=len(X)))
    pairs = {"clear": ([0, 1], [0, 1, 2]), "close": ([0, 1, 2], [0, 1, 2, WEAK])}
    looks = []
    ladder_of(problem).contrasts(pairs, lambda key, loss: looks.append(key) or loss.exceeds(0, 3.5))
    assert looks.count("clear") == 1
    assert looks.count("close") == len(problem.rung_sizes)
    assert np.sort(np.concatenate([problem.rung(at)[1] for at in range(1, 6)])).tolist() == list(range(len(X)))


@pytest.mark.parametrize("options", [{"max_rows": 2000}, {"max_rows": None}])
def test_the_users_own_limit_on_the_rows_holds(options):
    X, signal, _ = tall(25_000)
    assert ladder_of(problem_of(X, signal, **options)) is None


@pytest.mark.parametrize("kind", ["classes", "count", "survival", "quantile", "linear"])
def test_each_kind_of_target_tells_a_weak_column_from_noise(kind):
    X, signal, rng = tall(25_000, weak=0.3)
    times = rng.exponential(np.exp(-signal / 2))
    y, options = {
        "classes": (np.digitize(signal + rng.logistic(size=len(X)), [-1, 1]), {}),
        "count": (rng.poisson(np.exp(signal / 2)), {"task": "count"}),
        "survival": (pd.DataFrame({"event": times < 2, "duration": times.clip(max=2)}), {}),
        "quantile": (
            signal + rng.normal(size=len(X)),
            {"scoring": PINBALL},
        ),
        "linear": (X[:, 2] + 0.2 * X[:, WEAK] + rng.normal(size=len(X)), {"estimator": "linear"}),
    }[kind]
    pairs = {column: ([0, 1, 2], [0, 1, 2, column]) for column in (WEAK, NOISE)}
    found = ladder_of(problem_of(X, y, **options)).contrasts(pairs, lambda *_: True)
    assert found[WEAK].exceeds(0, 3) and not found[WEAK].gap <= 0  # A scorer object gives none.
    assert not found[NOISE].exceeds(0, 2)


def test_an_error_covers_what_refitting_the_trees_moves():
    def z_scores(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(10_000, 8))
        y = X[:, :4].sum(axis=1) + X[:, 4] * X[:, 5] + 0.5 * rng.normal(size=len(X))
        problem = problem_of(X, y, estimator="trees")
        fits = PairedFits(Pool(problem.data), problem.objective(), {}, problem.folds()[:1], TimedExecutor(), True)
        fits.run(runs := [Run([*range(6), 6]), Run([*range(6), 7])])  # Either column is noise.
        by_rows = fits.contrast(*runs)
        fits.measure_refit_noise(runs[1])
        return by_rows.loss / by_rows.error, by_rows.loss / fits.contrast(*runs).error

    by_rows, in_all = np.median(np.abs([z_scores(seed) for seed in range(7)]), axis=0)
    assert by_rows > 2 > 1.5 > in_all
