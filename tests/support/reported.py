"""Small stored studies for the tests of the report and the dashboard."""

import numpy as np
import optuna
import pandas as pd
from sklearn.linear_model import LogisticRegression

from optsel import FeatureSpace, SubsetSampler, SubsetSearch, assess

HTML = "<img src=x onerror=alert(1)>"
SCRIPT = "</script><!--<script>"
MARKDOWN = "![i](/i.png) `a` www.a.test"
FORMULA = "=1+1"
AWKWARD = [HTML, SCRIPT, MARKDOWN, FORMULA, '<a href="/x">l</a> &amp;', "@a $x$ %{y} é", "\t-2\nb", "+__c__|d"]
TARGET, CLASSES, STUDY = "<i>y</i>", ["-<u>no</u>", "=[yes](/y)"], "<s>[s](/s)</s>"


def awkward_search(storage):
    """HTML and MARKDOWN are needed, and FORMULA and SCRIPT are copies of a third column that is."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(240, len(AWKWARD))), columns=AWKWARD)
    X[SCRIPT] = X[FORMULA]
    is_positive = X[HTML] + X[MARKDOWN] + X[FORMULA] + rng.normal(scale=0.7, size=len(X)) > 0
    y = pd.Series(np.array(CLASSES)[is_positive.astype(int)], name=TARGET)
    search = SubsetSearch(LogisticRegression(), cv=3, n_trials=25, storage=storage, study_name=STUDY).fit(X, y)
    return search, assess(search, X, y, cv=3)


def own_study(columns="abcd", *, n_trials=20, storage=None, name=None):
    """A user's study with no fold scores, whose loss is least with the first two columns."""
    space = FeatureSpace(columns)

    def objective(trial):
        return -1.0 - len(set(space.suggest(trial)) & set(space.columns[:2]))

    study = optuna.create_study(storage=storage, study_name=name, direction="minimize", sampler=SubsetSampler(seed=0))
    study.optimize(objective, n_trials=n_trials)
    return study, space
