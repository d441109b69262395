"""What every kind of target must do."""

import json

import numpy as np
import pandas as pd
import pytest

from optsel.data.dataset import prepare
from optsel.models.scoring import no_column_predictions
from optsel.targets import KINDS, kind_stored_as

EXAMPLES = [list("aab") * 10, list("abcca") * 6, np.linspace(-1, 5, 30)]
TABLES = [prepare(np.eye(30), y) for y in EXAMPLES]
OTHERS = [
    prepare(np.eye(30), np.arange(30) % 4, exposure=np.linspace(1, 2, 30)),
    prepare(np.eye(30), pd.DataFrame({"event": np.arange(30) % 2, "days": np.arange(30)})),
]


def test_every_kind_has_an_example():
    assert {type(data.target) for data in TABLES + OTHERS} == set(KINDS)


@pytest.mark.parametrize(("data", "y"), list(zip(TABLES, EXAMPLES)))
def test_a_kind_keeps_the_contract(data, y):
    target, rows = data.target, np.arange(30)
    assert target.rows(rows[5:9]).labels.tolist() == list(y[5:9])
    assert kind_stored_as(target.task) is type(target)
    assert target.takes_metric(target.default_metric(True, True, True))
    assert len(target.outcome()) == len(target.encoded()) == 30
    assert np.abs(target.outcome()).max() == 1
    assert target.constant_prediction(None) == pytest.approx(target.encoded().mean(axis=0).squeeze())
    sheet = json.loads(json.dumps(target.metric_sheet(no_column_predictions(data, (rows, rows)), None)))
    pooled = target.pooled_sheet([sheet, sheet])
    assert pooled.get("r2", 0) == pytest.approx(0) and pooled.get("roc_auc", 0.5) == 0.5


def test_the_task_outranks_the_metric_and_the_metric_the_values():
    y = [1, 2, 3] * 10
    assert prepare(np.eye(30), y, metric="r2").target.task == "regression"
    assert prepare(np.eye(30), y, metric="r2", task="classification").target.task == "multiclass"
