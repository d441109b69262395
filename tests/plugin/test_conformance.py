"""Optuna's own suite for samplers."""

import optuna
import pytest
from optuna.testing import pytest_samplers

from optsel import SubsetSampler


class Published:
    @pytest.fixture
    def sampler(self):
        return lambda: SubsetSampler(fallback=optuna.samplers.TPESampler(n_startup_trials=0, multivariate=True))


class TestBasic(Published, pytest_samplers.BasicSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return SubsetSampler


class TestRelative(Published, pytest_samplers.RelativeSamplerTestCase):
    pass


class TestMultiObjective(Published, pytest_samplers.MultiObjectiveSamplerTestCase):
    pass
