"""Numbers that look like codes for a missing value. Only the user can say whether they are."""

import re

import numpy as np

# Runs of nines, as in -999, 9998 and 999.9, and the few other conventions of surveys and instruments.
_CODE = re.compile(r"-9|-?99+(\.9+)?|-?99+[678]|-?(7{3,}|8{3,})|-999\.25|-(100|200|1000)")


def likely_missing_codes(values: np.ndarray) -> list[str]:
    """Conventional codes at either end of the values, far from all others."""
    if values.dtype.kind not in "if":
        return []
    found: list[str] = []
    for extreme, nearest in ((np.fmin.reduce, 0.25), (np.fmax.reduce, 0.5)):
        codes, others = [], values
        while others.size and _CODE.fullmatch(_spelled(code := extreme(others))):
            codes.append(code)
            others = others[(others != code) & ~np.isnan(others)]
            if others.size and (others / code).max() < nearest:
                found += map(_spelled, codes)
                break
    return found


def columns_with_codes(values: np.ndarray) -> dict[int, list[str]]:
    """By position, for rows by columns."""
    extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    # Every code has at most two decimals, which spares a wide table of measurements the look at each column.
    is_round = np.isclose(100 * extremes % 1, [[[0]], [[1]]], atol=0.01).any(axis=0) & (np.abs(extremes) >= 9)
    found = {j: likely_missing_codes(values[:, j]) for j in np.flatnonzero(is_round.any(axis=0)).tolist()}
    return {j: codes for j, codes in found.items() if codes}


def _spelled(number: np.number) -> str:
    return np.format_float_positional(number, trim="-") if isinstance(number, np.floating) else str(number)
