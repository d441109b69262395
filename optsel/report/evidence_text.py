"""Whether the score can be trusted: what each check says, and whether it speaks against it."""

import math
from typing import NamedTuple

from optsel.analysis.assessment import Assessment
from optsel.data.names import number
from optsel.landscape.landscape import Landscape
from optsel.report.metric_names import metric_name
from optsel.report.text import name, names

# Nogueira, Sechidis and Brown's scale for their measure.
_STABILITY_WORDS = ((0.75, "stable"), (0.4, "only partly stable"), (-math.inf, "unstable"))
_SIGNIFICANT = 0.05


class Finding(NamedTuple):
    lead: str
    detail: str
    is_warning: bool = False


def asked_checks(assessment: Assessment | None) -> list[Finding]:
    """Those that the user asked for."""
    if assessment is None:
        return []
    found = []
    if assessment.p_value is not None:
        is_chance = assessment.p_value > _SIGNIFICANT
        lead = "It was not shown to be better than chance." if is_chance else "It is better than chance."
        found.append(Finding(lead, assessment.chance_in_words(), is_chance))
    if assessment.subgroups is not None:
        is_uneven = bool(assessment.weak_subgroups)
        lead = "It does not hold in every subgroup." if is_uneven else "No subgroup does clearly worse."
        found.append(Finding(lead, assessment.subgroups_in_words(name, metric_name), is_uneven))
    if words := assessment.learning_in_words():
        lead, _, detail = words.partition(": ")
        found.append(Finding(f"{lead}.", detail[:1].upper() + detail[1:]))
    return found


def stability(landscape: Landscape, assessment: Assessment | None) -> list[Finding]:
    if assessment is None or math.isnan(assessment.stability):
        return []
    word = next(word for least, word in _STABILITY_WORDS if assessment.stability >= least)
    shares, count = assessment.frequencies, len(assessment.selections)
    chosen = shares.reindex(list(landscape.chosen()["columns"]))
    steady = chosen.index[chosen > 0.5].tolist()
    kept = "every chosen column" if len(steady) == len(chosen) else names(steady, 6) or "none of the chosen columns"
    if word == "stable":
        detail = f"In {count} repeats on samples of the rows, {kept} came back in more than half."
    else:
        detail = f"Other data may give other columns: {count} repeats on samples of the rows took "
        detail += f"{int((shares > 0).sum()):,} different ones in all."
        detail += f" Of this choice, more than half of them took {names(steady, 6)}." if steady else ""
    if assessment.mechanisms:
        swaps = "; ".join(" or ".join(map(name, mechanism[:4])) for mechanism in assessment.mechanisms[:3])
        detail += (
            f" Some repeats only swapped stand-ins ({swaps}). With those counted as one, stability is "
            f"{number(assessment.mechanism_stability, 2)}, against {number(assessment.stability, 2)}."
        )
    return [Finding(f"The choice is {word}.", detail)]


def trust(warnings: list[Finding], assessment: Assessment | None) -> list[Finding]:
    """One line that sums up the warnings."""
    if assessment is None:
        return []
    if warnings:
        count = "One marked finding limits" if len(warnings) == 1 else f"{len(warnings)} marked findings limit"
        return [Finding("Read the score with care.", f"{count} what this score shows.")]
    detail = "It is clearly above a model with no columns. It holds for rows like these, not for another place or time."
    return [Finding("No check speaks against this score.", detail)] if assessment.found_signal else []
