"""The report's tables in full, and their form as CSV."""

import json

import pandas as pd
from pandas.api.types import is_numeric_dtype

from optsel.analysis.assessment import Assessment
from optsel.landscape.landscape import Landscape
from optsel.report.final_model import coefficients
from optsel.report.findings import nothing_found, shown_subsets
from optsel.report.metric_names import metric_name
from optsel.report.text import as_cell

TABLES = (
    "features",
    "alternatives",
    "front",
    "subsets",
    "metrics",
    "confusion",
    "frequencies",
    "survival",
    "coefficients",
    "calibration",
    "life-table",
    "subgroups",
    "learning-curve",
)


def tables(landscape: Landscape, assessment: Assessment | None) -> dict[str, pd.DataFrame]:
    """Those of `TABLES` that this study has. Each is complete without its index."""
    found = {"features": _features(landscape).reset_index(), "subsets": landscape.subsets()}
    if landscape.has_result:
        found |= {"alternatives": _alternatives(landscape), "front": landscape.front()}
    if (terms := coefficients(landscape)) is not None and not nothing_found(landscape, assessment):
        found["coefficients"] = terms
    if assessment is not None:
        found |= {"metrics": _metrics(assessment), "frequencies": assessment.frequencies.reset_index()}
        if (curves := assessment.survival_curves) is not None:
            found |= {"survival": curves.reset_index(), "life-table": assessment.life_table}
        if assessment.subgroups is not None:
            found["subgroups"] = assessment.subgroups.rename_axis("value").reset_index()
        if assessment.learning_curve is not None:
            found["learning-curve"] = assessment.learning_curve
        if (bins := assessment.calibration) is not None:
            found["calibration"] = bins
        if (confusion := assessment.confusion) is not None:
            found["confusion"] = confusion.add_prefix("predicted ").reset_index()
    return {table: found[table] for table in TABLES if table in found}


def as_csv(table: pd.DataFrame) -> bytes:
    cells = table.assign(
        **{field: table[field].map(_cell, na_action="ignore") for field in table if not is_numeric_dtype(table[field])}
    )
    text = cells.rename(columns=as_cell).to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig", "backslashreplace")  # Without the mark, Excel assumes a legacy encoding.


def _cell(value: object) -> str:
    """Lists are JSON, since a name can hold any separator."""
    value = [None if part != part else part for part in value] if isinstance(value, tuple) else value
    return as_cell(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _features(landscape: Landscape) -> pd.DataFrame:
    table = landscape.features() if landscape.has_result else pd.DataFrame(index=landscape.columns)
    if landscape.relevance is not None:
        table = table.drop(columns="relevance", errors="ignore").join(landscape.relevance)
    return table.rename_axis("column")


def _alternatives(landscape: Landscape) -> pd.DataFrame:
    position = {column: i for i, column in enumerate(landscape.columns)}
    rows = [
        (i, i == 1, is_checked, len(subset), sorted(subset, key=position.__getitem__))
        for i, (subset, is_checked) in enumerate(shown_subsets(landscape).items(), 1)
    ]
    return pd.DataFrame(rows, columns=["subset", "chosen", "checked", "size", "columns"])


def _metrics(assessment: Assessment) -> pd.DataFrame:
    """The assessed metric comes first, and alone has an interval."""
    scores = {"selected": assessment.score, "all": assessment.score_all, "none": assessment.score_none}
    scores |= {"lasso": assessment.score_lasso} if "lasso" in assessment.comparison else {}
    main = pd.DataFrame(scores | dict(zip(("low", "high"), assessment.score_interval)), index=[assessment.metric])
    others = assessment.comparison[assessment.comparison.index.map(metric_name) != metric_name(assessment.metric)]
    return pd.concat([main, others]).rename_axis("metric").reset_index()
