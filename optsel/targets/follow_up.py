"""Statistics of times to an event, some of which are censored. At one time, events come before censorings."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri


def check_durations_are_known(events: pd.Series, lacks_duration: np.ndarray) -> None:
    """A few rows without a duration can be left out, but not most rows of one status."""
    if not lacks_duration.any():
        return
    by_event = pd.Series(lacks_duration).groupby(np.asarray(events, object))
    shares = by_event.sum() / (by_event.size() + 1)  # So that a lone row with an odd status does not count.
    if shares.max() > 1 / 2:
        raise ValueError(
            f"Most rows whose event is {shares.idxmax()} have no duration. A censored row needs one too: the time for "
            "which it was followed. Fill those in, since without such rows every risk would be wrong."
        )


def survival_frame(events: pd.Series, durations: pd.Series) -> pd.DataFrame:
    """As `y`, in a form that leaves no doubt about which is which."""
    return pd.concat([events.astype("category").rename(f"event: {events.name}"), durations], axis=1)


def are_timedeltas(times: Any) -> bool:
    return pd.api.types.infer_dtype(np.atleast_1d(times)).startswith("timedelta")


def in_days(times: Any) -> np.ndarray:
    return np.asarray(pd.to_timedelta(np.atleast_1d(times)) / pd.Timedelta(days=1))


def risk_sets(codes: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """For each distinct time, which `codes` ranks, the sum of `amounts` over the rows that last at least as long."""
    return np.asarray(np.bincount(codes, amounts)[::-1].cumsum()[::-1])


def cumulative_hazard(codes: np.ndarray, events: np.ndarray, hazards: np.ndarray) -> np.ndarray:
    """Breslow's, for each distinct time. `codes` ranks the times, and the other two are weighted."""
    return np.cumsum(np.bincount(codes, events) / np.maximum(risk_sets(codes, hazards), 1e-300))


def survival_curves(hazards: np.ndarray, times: np.ndarray, baseline: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Rows by the times of `at`, from relative hazards and the cumulative `baseline` at each of `times`."""
    return np.exp(-np.outer(hazards, np.append(0, baseline)[np.searchsorted(times, at, side="right")]))


def kaplan_meier(
    durations: np.ndarray, events: np.ndarray, weight: np.ndarray, at: np.ndarray, of_censoring: bool = False
) -> np.ndarray:
    """The chance of lasting beyond each time of `at`; or with `of_censoring`, that of still being followed."""
    times, codes = np.unique(durations, return_inverse=True)
    at_risk, ended = risk_sets(codes, weight), np.bincount(codes, weight * events)
    if of_censoring:
        at_risk, ended = at_risk - ended, np.bincount(codes, weight * ~events)
    lasting = np.cumprod(1 - np.minimum(ended / np.maximum(at_risk, 1e-300), 1))
    return np.asarray(np.append(1, lasting)[np.searchsorted(times, at, side="right")])


def aalen_johansen(counts: np.ndarray) -> dict[str, np.ndarray]:
    """From the rows that were censored, had the event, or any competing one, by step of time. The last step is open.

    At the start and after each step: the rows at risk, the share with no event, and the event's cumulative incidence
    with its 95% interval (Marubini and Valsecchi's, even in the log-odds). With no competing event, Kaplan and Meier's.
    """
    at_risk = counts.sum(axis=0)[::-1].cumsum()[::-1]
    n, own, ended = np.where(at_risk > 0, at_risk, np.nan)[:-1], counts[1, :-1], counts[1:, :-1].sum(axis=0)
    lasting = np.append(1, np.cumprod(1 - ended / n))
    risk = np.cumsum(lasting[:-1] * own / n)
    since = np.tril(risk[:, None] - risk)  # By time and by step.
    terms = since**2 * ended / (n * np.maximum(n - ended, 1)) - 2 * since * lasting[:-1] * own / n**2
    error = np.sqrt(np.tril(terms + lasting[:-1] ** 2 * own * (n - own) / n**3).sum(axis=1).clip(0))
    with np.errstate(all="ignore"):
        reach = np.nan_to_num(ndtri(0.975) * error / (risk * (1 - risk)), posinf=0, neginf=0)
        low, high = (expit(logit(risk.clip(0, 1)) + side * reach) for side in (-1, 1))
    bounds = {name: np.append(0, shares) for name, shares in (("incidence", risk), ("low", low), ("high", high))}
    return {"at_risk": at_risk, "event_free": lasting, **bounds}


def ordered_pairs(
    codes: np.ndarray, events: np.ndarray, risks: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each event: the weight of the rows that outlast it with a lower risk, ties counting half; and of all that do.

    Rows are sorted from the last to end, so those are a prefix. Splitting by one bit of the risks' ranks after another
    narrows every prefix at once to the rows of equal risk, in n log n steps.
    """
    ends = 2 * codes + ~events
    order, ranks = np.argsort(-ends, kind="stable"), np.unique(risks, return_inverse=True)[1]
    high, own = np.searchsorted(-ends[order], -ends[events]), ranks[events]
    low, lower, ranks, weight = np.zeros_like(high), np.zeros(len(high)), ranks[order], weight[order]
    outlasting = np.append(0, weight.cumsum())[high]
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_low, is_above = ranks >> bit & 1 == 0, own >> bit & 1 == 1
        counts, sums = np.append(0, is_low.cumsum()), np.append(0, (weight * is_low).cumsum())
        lower += (sums[high] - sums[low]) * is_above
        low, high = (np.where(is_above, counts[-1] + end - counts[end], counts[end]) for end in (low, high))
        ranks, weight = (np.concatenate([each[is_low], each[~is_low]]) for each in (ranks, weight))
    sums = np.append(0, weight.cumsum())
    return lower + (sums[high] - sums[low]) / 2, outlasting
