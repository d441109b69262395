"""A paragraph on the method that a paper can start from. Users' text in it is marked by `text.name`."""

import math

from optsel.analysis.assessment import Assessment
from optsel.data.names import counted, in_words
from optsel.landscape.landscape import Landscape
from optsel.report.metric_names import metric_name
from optsel.report.text import name, number
from optsel.store.schema import Settings

_FAMILIES = {
    "linear": "a ridge-penalised linear model",
    "kernel": "Gaussian kernel ridge regression",
    "wide kernel": "Gaussian kernel ridge regression",
    "narrow kernel": "Gaussian kernel ridge regression",
    "trees": "gradient-boosted trees (LightGBM)",
}


def methods_paragraph(landscape: Landscape, assessment: Assessment | None) -> str:
    if (settings := landscape.search) is None or not landscape.has_result:
        return ""
    parts = (_data(landscape, settings), _filter(landscape), _search(landscape, settings), _assessment(assessment))
    return " ".join(filter(None, parts))


def _data(landscape: Landscape, settings: Settings) -> str:
    version = "" if landscape.description is None else f" {name(landscape.description.versions['optsel'])}"
    groups = "" if settings.n_groups is None else f" in {counted(settings.n_groups, 'group')}"
    events = "" if settings.n_events is None else f", with {counted(settings.n_events, 'event')}"
    if settings.positive_class is not None:
        events = (
            f", {settings.rows_by_class[settings.positive_class]:,} of them of class {name(settings.positive_class)}"
        )
    return (
        f"Predictors were selected with optsel{version} from {counted(settings.n_columns, 'candidate')}, on "
        f"{counted(settings.n_rows, 'row')}{groups}{events}. No row was left out for a missing predictor."
    )


def _filter(landscape: Landscape) -> str:
    if (report := landscape.relevance) is None or landscape.fdr is None:
        return ""
    count, given = ((report["status"] == status).sum() for status in ("confirmed", "given"))
    beyond = f", beyond {counted(given, 'prespecified predictor')}" if given else ""
    return (
        f"Each candidate was tested against permuted copies of the table{beyond}; {count:,} passed at a false "
        f"discovery rate of {number(100 * landscape.fdr)}%."
    )


def _search(landscape: Landscape, settings: Settings) -> str:
    curve, families = landscape.curve, landscape.families
    model = in_words([_FAMILIES.get(family, family) for family in families]) or name(landscape.model)
    if curve is not None and curve.started_from is not None:
        how = "An earlier selection was kept as far as no other predictors clearly beat it"
    elif curve is not None and curve.sets_size:
        how = "The number of predictors was set by ranking them inside each training fold"
    else:
        how = "The smallest subset within a tolerance of the best was sought"
    return (
        f"{how}, and {counted(len(landscape.subsets()), 'subset')} were scored by cross-validated "
        f"{name(metric_name(settings.metric))} (folds: {name(settings.folds)}; seed {settings.seed}). The final model, "
        f"{'a weighted mean of ' if len(families) > 1 else ''}{model}, was fitted to all rows on "
        f"{counted(landscape.chosen()['size'], 'predictor')}."
    )


def _assessment(assessment: Assessment | None) -> str:
    if assessment is None:
        return "Its performance on new data was not assessed."
    settings, (low, high) = assessment.record.settings, assessment.score_interval
    repeats = f", repeated {settings.repeats} times" if settings.repeats > 1 else ""
    interval = "" if math.isnan(low) else f" (95% confidence interval {number(low)} to {number(high)})"
    others = [
        f"{number(score)} for {model}"
        for score, model in ((assessment.score_all, "all candidates"), (assessment.score_lasso, "a lasso"))
        if not math.isnan(score)
    ]
    how = "the whole procedure was run again in outer folds"
    if settings.is_one_pass:
        how = "each fold was scored on its own ranking, at the size that the other folds chose"
    return (
        f"For internal validation, {how} ({name(settings.folds)}{repeats})"
        f"{', without the earlier selection' if settings.ignored_start else ''}. "
        f"The held-out {name(metric_name(assessment.metric))} was {number(assessment.score)}{interval}"
        f"{', against ' + in_words(others) if others else ''}. {assessment.calibration_in_words()} "
        "No external validation is included here."
    )
