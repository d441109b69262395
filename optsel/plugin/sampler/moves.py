"""Neighbours of a subset, as rows of booleans. `weights` makes promising switches likelier to come in."""

import numpy as np

# How many of each kind the surrogate weighs for one trial, which keeps a draw near a millisecond.
_MOST_SINGLE_MOVES, _SWAPS, _JUMPS, _TAIL_STEPS = 64, 96, 64, 24
_LONGEST_JUMP = 3  # Switches expected to go off, and to come on.


def flips(base: np.ndarray, switches: np.ndarray) -> np.ndarray:
    rows = np.tile(base, (len(switches), 1))
    rows[np.arange(len(switches)), switches] ^= True
    return rows


def tail_drops(base: np.ndarray, weakest_first: np.ndarray) -> np.ndarray:
    """`base` without its 1, 2, 3, ... weakest switches, in steps that grow."""
    counts = np.unique(np.geomspace(1, max(len(weakest_first), 1), _TAIL_STEPS).astype(int))
    rows = np.tile(base, (len(counts), 1))
    rows[:, weakest_first] = np.arange(len(weakest_first)) >= counts[:, None]
    return rows


def neighbours(
    base: np.ndarray, weights: np.ndarray, stand_ins: list[list[int]], rng: np.random.Generator
) -> np.ndarray:
    """Single adds and drops, swaps, and a few longer jumps."""
    inside, outside = np.flatnonzero(base), np.flatnonzero(~base)
    pull, push = weights[outside] ** 0.5, weights[inside] ** -0.5
    moves = [flips(base, _some(outside, pull, rng)), flips(base, _some(inside, push, rng))]
    if len(inside) and len(outside):
        leaving = rng.choice(inside, _SWAPS, p=push / push.sum())
        entering = rng.choice(outside, _SWAPS, p=pull / pull.sum())
        similar = [(i, j) for i in inside[:_MOST_SINGLE_MOVES] for j in stand_ins[i] if not base[j]]
        pairs = np.array([*zip(leaving, entering), *similar])
        swaps = flips(base, pairs[:, 0])
        swaps[np.arange(len(pairs)), pairs[:, 1]] = True
        moves.append(swaps)
    rates = np.zeros(len(base))
    rates[outside], rates[inside] = pull / max(pull.sum(), 1e-12), push / max(push.sum(), 1e-12)
    reach = np.where(base, rng.uniform(0, _LONGEST_JUMP, (_JUMPS, 1)), rng.uniform(0, _LONGEST_JUMP, (_JUMPS, 1)))
    moves.append(base ^ (rng.random(reach.shape) < reach * rates))
    return np.concatenate(moves)


def _some(switches: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if len(switches) <= _MOST_SINGLE_MOVES:
        return switches
    return rng.choice(switches, _MOST_SINGLE_MOVES, replace=False, p=weights / weights.sum())
