"""A paragraph on the method that can go into a paper as it stands. Users' text in it is marked by `text.name`."""

import math
import re
from collections.abc import Sequence

from optsel.analysis.assessment import Assessment
from optsel.data.names import counted, in_words, number
from optsel.landscape.landscape import Landscape
from optsel.report.metric_names import metric_name
from optsel.report.text import name, names
from optsel.store.schema import Settings

_FAMILIES = {
    "kernel": "Gaussian kernel ridge regression",
    "wide kernel": "Gaussian kernel ridge regression",
    "narrow kernel": "Gaussian kernel ridge regression",
    "trees": "gradient-boosted trees (LightGBM)",
}
_LINEAR = {
    "odds ratio": "logistic regression",
    "hazard ratio": "Cox regression (Breslow's method for ties)",
    "rate ratio": "Poisson regression",
    "ratio of means": "regression with a log link",
}
_LEFT_OUT = re.compile(r"Left out ([\d,]+) rows? with no value")


def methods_paragraph(landscape: Landscape, assessment: Assessment | None, notes: Sequence[str] = ()) -> str:
    """The command's `notes` tell of the rows that were left out of the file."""
    if (settings := landscape.search) is None or not landscape.has_result:
        return ""
    parts = [_data(landscape, settings), _left_out(landscape, notes), _adjustment(settings), _filter(landscape)]
    parts += [_search(landscape, settings), _assessment(assessment), _review(assessment), _versions(landscape)]
    return " ".join(filter(None, parts))


def _data(landscape: Landscape, settings: Settings) -> str:
    version = "" if landscape.description is None else f" {name(landscape.description.versions['optsel'])}"
    groups = "" if settings.n_groups is None else f" in {counted(settings.n_groups, 'group')}"
    events = ""
    if settings.n_events is not None:
        counts = [counted(settings.n_events, "event")]
        counts += [counted(settings.n_competing, "competing event")] if settings.n_competing else []
        censored = settings.n_rows - settings.n_events - (settings.n_competing or 0)
        events = f", with {in_words([*counts, f'{censored:,} right-censored'])}"
    if settings.positive_class is not None:
        events = (
            f", {settings.rows_by_class[settings.positive_class]:,} of them of class {name(settings.positive_class)}"
        )
    candidates = counted(settings.n_columns - len(settings.adjusted_for or ()), "candidate")
    rows = counted(settings.n_rows, "row")
    return f"Predictors were selected with optsel{version} from {candidates}, on {rows}{groups}{events}."


def _left_out(landscape: Landscape, notes: Sequence[str]) -> str:
    count = sum(int(found[1].replace(",", "")) for note in notes if (found := _LEFT_OUT.match(note)))
    made = 0 if landscape.structure is None else landscape.structure.interpolated
    sentences = {
        f"Before that, {counted(count, 'row')} with no outcome, group, time or weight had been left out.": count,
        f"{counted(made, 'row')} that had been interpolated from others took part in the final fit only.": made,
        "No row was left out for a missing predictor.": True,
        "Trees take gaps as they are, and other models the median and a mark.": landscape.families,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _adjustment(settings: Settings) -> str:
    if not settings.adjusted_for:
        return ""
    return (
        f"All candidates were first adjusted for {names(settings.adjusted_for)}, by quantile normalisation within its "
        "levels or bands and without regard to the outcome. Selection, fitting and validation used the adjusted values."
    )


def _review(assessment: Assessment | None) -> str:
    if assessment is None or assessment.p_value is None:
        return ""
    count = counted(assessment.record.n_permutations or 0, "permutation")
    return (
        "Ranking and fitting were repeated in cross-validation with the outcome permuted, keeping any groups and time "
        f"order, and stopping early by Besag and Clifford's rule ({count}; p = {number(assessment.p_value, 2)})."
    )


def _versions(landscape: Landscape) -> str:
    versions = {} if landscape.description is None else landscape.description.versions
    others = [f"{library} {name(version)}" for library, version in versions.items() if library != "optsel"]
    return f"The analysis used {in_words(others)}." if others else ""


def _filter(landscape: Landscape) -> str:
    if (report := landscape.relevance) is None or landscape.fdr is None:
        return ""
    count, given = ((report["status"] == status).sum() for status in ("confirmed", "given"))
    beyond = f", beyond {counted(given, 'prespecified covariate')}" if given else ""
    return (
        f"Each candidate was tested against permuted copies of the table{beyond}; {count:,} passed at a false "
        f"discovery rate of {number(100 * landscape.fdr)}%."
    )


def _search(landscape: Landscape, settings: Settings) -> str:
    curve, families = landscape.curve, landscape.families
    plain = "multinomial logistic regression" if settings.classes else "linear regression"
    linear = f"ridge-penalised {_LINEAR.get(str(landscape.description and landscape.description.ratio), plain)}"
    model = in_words([_FAMILIES.get(family, linear) for family in families]) or name(landscape.model)
    balance = " Classes were weighted equally in training, and the probabilities corrected back." * settings.balance
    competing = bool(settings.n_competing) * (
        " It models the cause-specific hazard. Cumulative incidence combines that with a Cox model of the competing "
        "events on the same predictors."
    )
    if curve is not None and curve.started_from is not None:
        how = "An earlier selection was kept as far as no other predictors clearly beat it"
    elif curve is not None and curve.sets_size:
        how = "The number of predictors was set by ranking them inside each training fold"
    else:
        how = "The smallest subset within a tolerance of the best was sought"
    return (
        f"{how}, and {counted(len(landscape.subsets()), 'subset')} were scored by cross-validated "
        f"{name(metric_name(settings.metric))} (folds: {name(settings.folds)}; seed {settings.seed}). The final model, "
        f"{'a weighted mean of ' if len(families) > 1 else ''}{model}, was fitted on "
        f"{counted(landscape.chosen()['size'], 'predictor')}.{balance}{competing}"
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
