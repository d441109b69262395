"""What was found, in sentences for a reader who is no statistician. Users' text in them is marked by `text.name`."""

import math
from collections.abc import Callable, Sequence

from optsel.analysis.assessment import Assessment
from optsel.analysis.intervals import LEVEL
from optsel.data.names import counted, in_words, listed, number
from optsel.landscape.landscape import WIDENED, Landscape
from optsel.report.cautions import CAUTION, scarcity
from optsel.report.evidence_text import Finding, asked_checks, stability, trust
from optsel.report.metric_names import metric_name, metric_scale
from optsel.report.text import name, names, plain

_MOST_SWAPS, _MOST_STAND_INS = 2, 4
_NO_SCORE = "No score on new data is known."


def findings(landscape: Landscape, assessment: Assessment | None, notes: Sequence[str] = ()) -> list[Finding]:
    """The columns, their score and whether to trust it; then whatever limits them. What voids them comes first."""
    cautions = [note.removeprefix(CAUTION) for note in notes if note.startswith(CAUTION)]
    cautions = [*map(plain, cautions), *scarcity(landscape.search, name), *filter(None, [plain(landscape.failures())])]
    if landscape.verdicts is not None and not landscape.verdicts.complete and not landscape.ran_out_of_time:
        cautions.append("The time ran out before the filter finished, so it may have missed columns.")
    results = [*_results(landscape, assessment), *asked_checks(assessment), *_structure(landscape)]
    results += [*(Finding("Take care.", text, True) for text in cautions), *_added_value(assessment)]
    warnings = [finding for finding in results if finding.is_warning]
    others = [finding for finding in results if not finding.is_warning]
    if not landscape.has_result or nothing_found(landscape, assessment):
        return [*warnings, *others]
    answer = [_choice(landscape), _new_rows(landscape, assessment), *trust(warnings, assessment)]
    leaks = _leaks(landscape)
    return [*leaks, *answer, *(finding for finding in warnings if finding not in leaks), *others]


def start_in_words(landscape: Landscape, show: Callable[[str], str] = str) -> str:
    if landscape.curve is None or (before := landscape.curve.started_from) is None:
        return ""
    now = landscape.chosen()["columns"]
    came, went = (
        [show(column) for column in one if column not in other] for one, other in ((now, before), (before, now))
    )
    changes = "".join(f" {what}: {listed(columns)}." for what, columns in (("Came", came), ("Went", went)) if columns)
    return f"Of the {counted(len(before), 'column')} that it started from, {len(before) - len(went)} stayed.{changes}"


def _results(landscape: Landscape, assessment: Assessment | None) -> list[Finding]:
    leaks = _leaks(landscape)
    if not landscape.has_result:
        waiting = "No trial has finished yet, so no columns are chosen and no score on new data is known."
        return [Finding("There is no result yet.", f"{waiting} {_relevance(landscape)}".strip(), True), *leaks]
    if nothing_found(landscape, assessment):
        return [_nothing(landscape, assessment), *leaks, _new_rows(landscape, assessment)]
    remarks = [Finding("Take care.", remark, True) for remark in landscape.remarks(name)]
    return [*leaks, *_doubts(landscape, assessment), *remarks, *stability(landscape, assessment), _stand_ins(landscape)]


def shown_subsets(landscape: Landscape) -> dict[frozenset[str], bool]:
    """The chosen subset, then its alternatives, each with whether `alternatives()` counts it as checked.

    Without an examination the unchecked ones follow, since `features()` then names their columns as stand-ins.
    """
    chosen = landscape.chosen()
    if chosen["verdict"] != "as good":  # Under select=1, the others are no alternatives to it but better.
        return {frozenset(chosen["columns"]): True}
    checked = dict.fromkeys([frozenset(chosen["columns"]), *landscape.alternatives()], True)
    unchecked = [] if landscape.is_examined else landscape.alternatives(checked=False)
    return checked | {subset: False for subset in unchecked if subset not in checked}


def stand_in_lines(landscape: Landscape, show: Callable[[str], str] = str) -> list[str]:
    """One for each chosen column that has stand-ins."""

    def option(column: str, share: float) -> str:
        return show(column) + (f" (recovers {share:.0%})" if share > 0 else "")

    chosen = landscape.features().query("selected") if landscape.is_examined else None
    rows = [] if chosen is None else chosen[chosen["stand_ins"].map(bool)].itertuples()
    return [f"{' or '.join(map(option, row.stand_ins, row.recovers))} in place of {show(row.Index)}" for row in rows]


def nothing_found(landscape: Landscape, assessment: Assessment | None) -> bool:
    if assessment is None or landscape.ran_out_of_time:
        return landscape.found_signal is False
    return not assessment.found_signal and (landscape.found_signal is False or _gains_nothing(assessment))


def reason_for_choice(landscape: Landscape) -> str:
    chosen, best = landscape.chosen(), landscape.chosen("best")
    if landscape.select != "smallest":
        return f"Trial {chosen['trial']} was chosen because of {name(f'select={landscape.select!r}')}."
    least = "cheapest" if "cost" in chosen else "smallest"
    metric, tolerance = _metric(landscape.metric), number(landscape.tolerance, 2)
    curve = landscape.curve
    if curve is not None and curve.started_from is not None:
        why = "it keeps the earlier columns as far as no others clearly beat them"
    elif landscape.is_pick:
        why = (
            f"with the columns ranked inside each fold, more than {chosen['size']:,} did not gain enough on the "
            "other rows, and no trial beat these by more than luck could"
        )
    elif curve is not None and curve.sets_size and curve.fold_sizes is not None:
        why = "for its size, it beat the columns that the ranking picked by more than luck could"
    elif chosen["trial"] == best["trial"]:
        rival = "cheaper" if "cost" in chosen else "smaller"
        why = (
            f"no subset beat its {metric} by more than luck could, and no {rival} one was shown to be within the "
            f"tolerance of {tolerance}"
        )
    else:
        why = (
            f"it is the {least} subset whose {metric} was shown to be within the tolerance of {tolerance} of the best, "
            f"trial {best['trial']} with {counted(best['size'], 'column')}"
        )
    rescored = (
        " The choice was made among finalists that were scored again on new splits, so a trial with a better value "
        "can lose."
    )
    return (
        f"Trial {chosen['trial']} was chosen: {why}.{'' if math.isnan(chosen['rescored']) else rescored} "
        f"Its value in the search, {number(chosen['score'], 4)}, is optimistic: do not quote it."
    )


def _gains_nothing(assessment: Assessment) -> bool:
    return assessment.score <= assessment.score_none


def _metric(metric: str) -> str:
    """One that has no name of ours may be the user's text."""
    return name(metric) if metric_name(metric) == metric else metric_name(metric)


def _target(landscape: Landscape) -> str:
    target = landscape.search.target if landscape.search else None
    return "the target" if target is None else name(target)


def _nothing(landscape: Landscape, assessment: Assessment | None) -> Finding:
    why = (
        f"No column could be shown to predict {_target(landscape)}."
        if landscape.found_signal is False
        else "On new rows, the selected columns do no better than a model with no columns."
    )
    chosen = landscape.chosen()["columns"]
    chance = f" The search still returned {names(chosen)}, which may be chance: do not act on it."
    return Finding("Nothing was found.", why + chance, True)


def _added_value(assessment: Assessment | None) -> list[Finding]:
    if assessment is None or not assessment.added_value():
        return []
    assert assessment.gain is not None and assessment.gain_interval is not None and assessment.score_always is not None
    low, high = assessment.gain_interval
    lead = f"The other columns {'add' if low > 0 else 'were not shown to add'} to {names(assessment.always, 6)}."
    interval = "" if math.isnan(low) else f" ({LEVEL:.0%} interval {number(low, 2)} to {number(high, 2)})"
    detail = (
        f"On new rows, {_metric(assessment.metric)} goes from {number(assessment.score_always)} with those alone to "
        f"{number(assessment.score)}: a gain of {number(assessment.gain, 2)}{interval}."
    )
    return [Finding(lead, detail)]


def _structure(landscape: Landscape) -> list[Finding]:
    if (found := landscape.structure) is None:
        return []
    lead = "The rows are not independent." if found.ties_rows or found.interpolated else "The target has wild values."
    return [
        Finding(
            lead,
            found.describe(switch="--independent, or False for groups and time", show=name),
            bool(found.unheeded or found.wild_rows),
        )
    ]


def _leaks(landscape: Landscape) -> list[Finding]:
    if not landscape.leaks:
        return []
    suspects = ", ".join(f"{name(column)} ({score})" for column, score in landscape.leaks.items())
    detail = (
        f"A single column predicts {_target(landscape)} almost perfectly: {suspects}. If it would not be known at the "
        "time of a prediction, the results below do not hold: leave it out and run again."
    )
    return [Finding("Possible leak.", detail, True)]


def _doubts(landscape: Landscape, assessment: Assessment | None) -> list[Finding]:
    if assessment is None:
        return []
    if landscape.found_signal is False:
        detail = "The selection predicts new rows better than chance, but no single column could be confirmed."
        return [Finding("The columns are uncertain.", detail, True)]
    if assessment.found_signal or math.isnan(assessment.score_none + assessment.score_interval[0]):
        return []
    detail = "On new rows, the gain over a model with no columns is too uncertain to rely on."
    return [Finding("The evidence is weak.", detail, True)]


def _choice(landscape: Landscape) -> Finding:
    chosen = landscape.chosen()
    lead = f"{chosen['size']:,} of {counted(len(landscape.columns), 'column')}"
    lead += " was chosen." if chosen["size"] == 1 else " were chosen."
    price = f", at a cost of {number(chosen['cost'])}," if "cost" in chosen else ""
    tried = counted(len(landscape.subsets()), "subset")
    claim = (
        "is expected to do about as well as any"
        if chosen["verdict"] == "as good"
        else "is the best of its size, but not the best"
    )
    detail = " ".join(
        filter(
            None,
            [
                f"A model on {names(chosen['columns'], 20)}{price} {claim} of the {tried} tried.",
                start_in_words(landscape, name),
                _relevance(landscape),
            ],
        )
    )
    if landscape.curve is not None and landscape.curve.widened:
        detail += f" {WIDENED}"
    return Finding(lead, detail.strip())


def _relevance(landscape: Landscape) -> str:
    if landscape.relevance is None or not (count := int((landscape.relevance["status"] == "confirmed").sum())):
        return ""
    fdr = landscape.fdr
    errors = "" if fdr is None else f", allowing for {number(100 * fdr)}% false findings"
    carry = "carries" if count == 1 else "carry"
    given = landscape.relevance.index[landscape.relevance["status"] == "given"].tolist()
    beyond = f" beyond {names(given, 4)}" if given else ""
    return f"In all, {counted(count, 'column')} {carry} information about {_target(landscape)}{beyond}{errors}."


def _new_rows(landscape: Landscape, assessment: Assessment | None) -> Finding:
    expected = landscape.expected_score()
    if assessment is None and not math.isnan(expected):
        detail = (
            "This comes from cross-validating the selection, and has no interval: an assessment gives one to quote. "
            "The scores below come from the rows that guided the search, so they are optimistic."
        )
        return Finding(f"On new rows, expect {_metric(landscape.metric)} of roughly {number(expected)}.", detail)
    if assessment is None:
        detail = "The scores below come from the rows that guided the search, so they are optimistic: quote none."
        return Finding(_NO_SCORE, detail, True)
    low, high = assessment.score_interval
    lead = f"On new rows, expect {_metric(assessment.metric)} of about {number(assessment.score)}"
    lead += "." if math.isnan(low) else f" ({LEVEL:.0%} interval {number(low)} to {number(high)})."
    sentences = [
        "This comes from rows that the selection never saw.",
        "With no interval to go by, how far it could be off is unknown." if math.isnan(low) else "",
        metric_scale(assessment.metric),
        _other_rule(assessment),
        assessment.caveat(),
    ]
    return Finding(lead, " ".join(filter(None, sentences)))


def score_in_context(assessment: Assessment) -> str:
    others = [f"{number(score)} with {model}" for score, model in assessment.yardsticks() if not math.isnan(score)]
    beside = f"On the same rows, a model scores {in_words(others)}." if others else ""
    of_model = [_in_cases(assessment), assessment.calibration_in_words()] if assessment.found_signal else []
    return " ".join(filter(None, [beside, *of_model]))


def _in_cases(assessment: Assessment) -> str:
    metrics, classes = assessment.metrics, assessment.record.settings.classes
    if classes and "recall_positive" in metrics:
        return (
            f"The model recognised {_share(metrics['recall_positive'])} of the {name(classes[1])} rows "
            f"and {_share(metrics['recall_negative'])} of the {name(classes[0])} rows."
        )
    if "accuracy" in metrics:
        return f"The model named the right class for {_share(metrics['accuracy'])} of the rows."
    return f"Predictions were off by {number(metrics['mae'])} on average." if "mae" in metrics else ""


def _share(share: float) -> str:
    """Rounding must not turn a few errors into none."""
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _other_rule(assessment: Assessment) -> str:
    budget = assessment.record.settings.budget
    if budget is None or budget.select == "smallest":
        return ""
    return f"These figures are for {name(f'select={budget.select!r}')}, not for the smallest subset."


def _stand_ins(landscape: Landscape) -> Finding:
    is_checked = shown_subsets(landscape)
    chosen, *others = is_checked
    if not others:
        return Finding("No stand-ins were found.", "No other column or subset that was tried did clearly as well.")
    if lines := stand_in_lines(landscape, name):
        lead = f"{counted(len(lines), 'chosen column')} can be replaced."
        more = " The table has the rest." if len(lines) > _MOST_STAND_INS else ""
        return Finding(lead, f"You could use {'; or '.join(lines[:_MOST_STAND_INS])}.{more}")
    nearest = sorted(others, key=lambda other: len(other ^ chosen))[:_MOST_SWAPS]
    swaps = (f"{_together(other - chosen)} in place of {names(sorted(chosen - other), 5)}" for other in nearest)
    caveat = "" if all(map(is_checked.get, nearest)) else " The search did not check whether fewer would then do."
    lead = f"{counted(len(others), 'other subset')} did as well."
    return Finding(lead, f"You could use {'; or '.join(swaps)}.{caveat}")


def _together(columns: frozenset[str]) -> str:
    return names(sorted(columns), 5) + (" together" if len(columns) > 1 else "")
