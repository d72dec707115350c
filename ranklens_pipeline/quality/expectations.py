"""Running expectations, offline and without a project on disk."""

import functools
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

Expectation = Mapping[str, Any]
"""As suites are saved: `{type, kwargs}`, with an optional `severity`."""


def parse(expectation: Expectation) -> Any:
    """Return the Great Expectations object, raising its errors for a bad type or argument."""
    configuration = _library().expectations.expectation_configuration.ExpectationConfiguration
    return configuration(**expectation).to_domain_obj()


def validate(frame: pd.DataFrame, expectations: Sequence[Expectation]) -> list[Any]:
    """Return one validation result for each expectation, in order."""
    batch = _batch_definition().get_batch({"dataframe": frame})
    numbered = [parse({**each, "meta": {"index": n}}) for n, each in enumerate(expectations)]
    suite = _library().ExpectationSuite(name="ranklens", expectations=numbered)
    results = batch.validate(suite).results
    return sorted(results, key=lambda result: result.expectation_config.meta["index"])


@functools.cache
def _library() -> Any:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    with warnings.catch_warnings():
        # It imports every backend that is installed, and some of them warn.
        warnings.simplefilter("ignore")
        import great_expectations

    logging.getLogger("great_expectations").setLevel(logging.ERROR)
    return great_expectations


@functools.cache
def _batch_definition() -> Any:
    gx = _library()
    types = gx.data_context.types.base
    context = gx.get_context(
        mode="ephemeral",
        project_config=types.DataContextConfig(
            store_backend_defaults=types.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            analytics_enabled=False,
            progress_bars=types.ProgressBarsConfig(globally=False),
        ),
    )
    asset = context.data_sources.add_pandas("ranklens").add_dataframe_asset("table")
    return asset.add_batch_definition_whole_dataframe("whole")
