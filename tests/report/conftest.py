import pytest

from ranklens_pipeline import demo
from tests.report import scenes


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return demo.write_shop(tmp_path_factory.mktemp("shop"), days=2)


@pytest.fixture(scope="session")
def findings(shop):
    return scenes.shop_findings(shop)


@pytest.fixture(scope="session")
def awkward():
    return scenes.awkward_findings()
