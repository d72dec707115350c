import pytest

from tests.explain.data import catalogue, train_lightgbm


@pytest.fixture(scope="package")
def trained_on():
    return catalogue()


@pytest.fixture
def frame(trained_on):
    return trained_on.copy()


@pytest.fixture(scope="package")
def booster(trained_on):
    return train_lightgbm(trained_on)


@pytest.fixture
def model_file(booster, tmp_path):
    booster.save_model(tmp_path / "ranker.txt")
    return tmp_path / "ranker.txt"
