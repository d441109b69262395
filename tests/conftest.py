import os
import uuid

import optuna
import pytest
from hypothesis import settings
from optuna.storages.journal import JournalFileBackend

from tests.support.processes import scratch_database
from tests.support.tables import make_table

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
optuna.logging.set_verbosity(optuna.logging.WARNING)


@pytest.fixture
def table():
    return make_table()


@pytest.fixture
def postgres():
    """The URL of an empty database on the server that .ci/run starts."""
    if not (server := os.environ.get("OPTSEL_TEST_POSTGRES")):
        pytest.skip("set OPTSEL_TEST_POSTGRES to the URL of a PostgreSQL server")
    with scratch_database(server, f"optsel_{uuid.uuid4().hex}") as url:
        yield url


@pytest.fixture
def optuna_storage(storage):
    """The same storage, in a form that Optuna itself takes."""
    return storage if "://" in storage else optuna.storages.JournalStorage(JournalFileBackend(storage))


@pytest.fixture(params=["journal", "sqlite", "postgres"])
def storage(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return str(tmp_path / "study.log") if request.param == "journal" else f"sqlite:///{tmp_path}/study.db"
