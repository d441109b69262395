"""What a user's code says counts, and what Python does to it behind the scenes does not."""

import builtins
import copy
import sys
from array import array
from collections import OrderedDict, UserDict, deque
from functools import cache, cached_property
from types import MappingProxyType

import cloudpickle
import numpy as np
import pytest

from optsel.data.fingerprint import fingerprint

CONTAINERS = {
    "proxy": lambda value: MappingProxyType({"price": value}),
    "ordered": lambda value: OrderedDict(price=value),
    "own mapping": lambda value: UserDict(price=value),
    "view": lambda value: {"price": value}.values(),
    "frozenset": lambda value: frozenset({value}),
    "deque": lambda value: deque([value]),
    "array": lambda value: array("i", [value]),
    "numpy": lambda value: np.array([value]),
    "range": range,
} | ({"frozendict": lambda value: builtins.frozendict(price=value)} if sys.version_info >= (3, 15) else {})


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("place", ["class", "instance"])
def test_the_contents_of_any_container_count(container, place):
    def scorer(value):
        class Scorer:
            def __call__(self, model, X, y):
                return len(self.prices)

        made = Scorer()
        (Scorer if place == "class" else made).prices = container(value)
        return made

    assert fingerprint(scorer(1)) == fingerprint(scorer(1)) != fingerprint(scorer(2))


@pytest.mark.parametrize("wrapper", [staticmethod, classmethod, property, cached_property, cache])
def test_a_wrapped_method_counts(wrapper):
    def scorer(method):
        return type("Scorer", (), {"price": wrapper(method), "__module__": "__main__"})

    assert fingerprint(scorer(lambda _: 1)) == fingerprint(scorer(lambda _: 1)) != fingerprint(scorer(lambda _: 2))


def test_an_annotated_class_is_the_same_after_a_copy_a_pickle_or_a_look_at_its_annotations():
    class Scorer:
        price: float = 0.1

        def __call__(self, model, X, y) -> float:
            return self.price

    before = fingerprint(scorer := Scorer())
    assert Scorer.__annotations__ == {"price": float}
    assert fingerprint(copy.deepcopy(scorer)) == before
    assert fingerprint(cloudpickle.loads(cloudpickle.dumps(scorer))) == before
    Scorer.price = 0.2
    assert fingerprint(scorer) != before


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in Python 3.15")
@pytest.mark.parametrize(
    ("line", "call"), [("import colorsys", "colorsys.rgb_to_hsv"), ("from colorsys import rgb_to_hsv", "rgb_to_hsv")]
)
def test_a_lazy_import_is_the_same_before_and_after_its_first_use(line, call):
    names = {"__name__": "__main__"}
    exec(f"lazy {line}\nlazy import not_installed\ndef scorer(): return {call}(1, 0, 0) or not_installed", names)
    before = fingerprint(names["scorer"])
    assert names["scorer"]() == (0, 1, 1)
    assert fingerprint(names["scorer"]) == before
