"""kill -9 at random moments, and many workers on one study. Each function asserts that nothing was lost."""

import tempfile
import time
import uuid
from contextlib import contextmanager

import numpy as np
import pandas as pd

from optsel import SubsetSearch, assess
from tests.support.processes import Child, scratch_database, stopwatch

KINDS = ("journal", "sqlite", "postgres")


def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("c")
    return X, X.iloc[:, :8] @ np.linspace(1, 0.5, 8) + rng.normal(size=400) > 0


def whole_job(storage):
    """The filter, the search and an assessment, and everything that they decided."""
    X, y = table()
    search = SubsetSearch(n_trials=10, cv=2, storage=storage).fit(X, y)
    assessment = assess(search, X, y, cv=2)
    subsets = search.landscape_.subsets().drop(columns="trial")
    return {
        "selected": search.get_feature_names_out().tolist(),
        "subsets": subsets.to_json(orient="values"),
        "filter": search.relevance_.report_.to_json(),
        "assessment": [assessment.score, [sorted(subset) for subset in assessment.selections]],
        "running": sum(not trial.state.is_finished() for trial in search.study_.trials),
    }


@contextmanager
def fresh_storage(kind, server):
    if kind == "postgres":
        with scratch_database(server, f"optsel_{uuid.uuid4().hex}") as url:
            yield url
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/study.log" if kind == "journal" else f"sqlite:///{folder}/study.db"


def kill_repeatedly(kind, server, n_kills):
    expected = Child(lambda: whole_job(None)).result()
    with fresh_storage(kind, server) as storage, stopwatch() as unbroken:
        assert Child(lambda: whole_job(storage)).result() == expected
    rng, kills, jobs, slowest = np.random.default_rng(1), 0, 0, 0.0
    while kills < n_kills:
        with fresh_storage(kind, server) as storage:
            # Up to four kills to a job, so that recovery itself gets killed.
            for delay in np.diff(np.sort(rng.uniform(0, unbroken[0], min(4, n_kills - kills))), prepend=0):
                child = Child(lambda: whole_job(storage))
                time.sleep(delay)
                kills += child.kill() is None
            with stopwatch() as seconds:
                assert Child(lambda: whole_job(storage)).result() == expected, f"{kind}: a resumed job differs"
        jobs, slowest = jobs + 1, max(slowest, seconds[0])
    return kind, kills, jobs, f"{unbroken[0]:.1f}", f"{slowest:.1f}"


def share_a_study(kind, server, n_workers, n_trials=32):
    def work():
        search = SubsetSearch("linear", n_trials=n_trials, storage=storage).fit(*table())
        trials = search.study_.trials
        return {
            "result": [search.study_name_, search.get_feature_names_out().tolist()],
            "subsets": [sorted(name for name, on in trial.params.items() if on) for trial in trials],
            "workers": len({trial.user_attrs["optsel:worker"] for trial in trials}),
        }

    with fresh_storage(kind, server) as storage:
        results = [child.result() for child in [Child(work) for _ in range(n_workers)]]
    assert None not in results, f"{kind}: a worker failed"
    assert all(result == results[0] for result in results), f"{kind}: the workers disagree"
    subsets = results[0]["subsets"]
    assert len(subsets) == len(set(map(tuple, subsets))) == n_trials, f"{kind}: repeats, or the budget was missed"
    return kind, n_workers, results[0]["workers"], len(subsets)
