"""Which alternatives the report shows."""

from optsel.analysis.landscape import Landscape


def shown_subsets(landscape: Landscape) -> dict[frozenset[str], bool]:
    """The chosen subset, then its alternatives, each with whether `alternatives()` counts it as checked.

    The unchecked ones come last. They are as good, and `features()` names their columns as stand-ins.
    """
    checked = dict.fromkeys(landscape.alternatives(), True)
    return checked | {subset: False for subset in landscape.alternatives(checked=False) if subset not in checked}
