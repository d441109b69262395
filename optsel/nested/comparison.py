"""What changed between two selections, and which of the changes are only stand-ins."""

from dataclasses import dataclass
from typing import Any

from optsel.data.names import listed
from optsel.landscape.landscape import Landscape
from optsel.saved.frozen_model import Model


@dataclass(frozen=True)
class Changes:
    """`swaps` pairs a column that went with one that came and stands in for it. `absent` went with the table."""

    kept: list[str]
    came: list[str]
    went: list[str]
    swaps: list[tuple[str, str]]
    absent: list[str]

    def lines(self) -> list[str]:
        swapped = {name for pair in self.swaps for name in pair}
        parts = {
            "Kept": self.kept,
            "Only stand-ins": [f"{new} in place of {old}" for old, new in self.swaps],
            "Came": [name for name in self.came if name not in swapped],
            "Went": [
                name + " (not in the new table)" * (name in self.absent) for name in self.went if name not in swapped
            ],
        }
        return [f"{heading}: {listed(names, 60) or 'none'}" for heading, names in parts.items()]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def compare(old: Any, new: Any) -> Changes:
    """Each is a fitted `SubsetSearch`, a `Landscape`, or a storage that holds one search."""
    before, after = _landscape(old), _landscape(new)
    then, now = (list(landscape.chosen()["columns"]) for landscape in (before, after))
    came, went = [name for name in now if name not in then], [name for name in then if name not in now]
    stood_in, stand_in = (landscape.features()["stand_ins"] for landscape in (before, after))
    swaps = [(gone, other) for gone in went for other in came if other in stood_in[gone] or gone in stand_in[other]]
    absent = [name for name in went if name not in stand_in]
    return Changes([name for name in now if name in then], came, went, swaps, absent)


def _landscape(source: Any) -> Landscape:
    if isinstance(source, Model):
        raise TypeError("A saved model knows no stand-ins. Compare the fitted searches, or the folders of their runs.")
    found = getattr(source, "landscape_", source)
    return found if isinstance(found, Landscape) else Landscape.load(source)
