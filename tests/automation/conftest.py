import dagster as dg
import pytest

from tests.alerts.conftest import _no_pauses, http, open_outbox, smtp  # noqa: F401
from tests.automation.team import Team


@pytest.fixture
def team(tmp_path, http):  # noqa: F811
    with dg.DagsterInstance.ephemeral() as instance:
        yield Team(tmp_path, instance)


@pytest.fixture(scope="session")
def on_disk(tmp_path_factory):
    """Dagster gives a schedule no instance that lives in memory."""
    with dg.DagsterInstance.local_temp(str(tmp_path_factory.mktemp("dagster"))) as instance:
        yield instance
