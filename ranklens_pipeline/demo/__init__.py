"""A seeded simulated shop whose truth is known."""

from ranklens_pipeline.demo.shop import (
    EXPECTED_VERDICTS,
    FAULTY_FEATURES,
    FAULTY_SEGMENTS,
    Shop,
    write_shop,
)

__all__ = ["EXPECTED_VERDICTS", "FAULTY_FEATURES", "FAULTY_SEGMENTS", "Shop", "write_shop"]
