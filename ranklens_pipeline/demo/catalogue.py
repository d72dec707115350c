"""The shop's queries and products, how well each product truly answers a query, and features."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ranklens_pipeline.inputs.arrays import Floats

COLOURS = ("black", "white", "grey", "blue", "green", "red", "brown", "yellow")
BRANDS = ("Alder", "Juniper", "Rowan")
DEPARTMENTS = (
    (
        ("backpack", "tote bag", "wallet", "suitcase", "satchel", "duffel bag"),
        ("leather", "canvas", "nylon", "recycled"),
    ),
    (
        ("jacket", "sweater", "scarf", "shirt", "cardigan", "hat"),
        ("wool", "cotton", "linen", "fleece"),
    ),
    (
        ("desk", "chair", "bookshelf", "stool", "side table", "bench"),
        ("oak", "metal", "bamboo", "pine"),
    ),
    (
        ("mug", "teapot", "bowl", "plate", "jug", "vase"),
        ("ceramic", "glass", "steel", "enamel"),
    ),
    (
        ("boots", "sandals", "trainers", "slippers", "loafers", "clogs"),
        ("suede", "waterproof", "leather", "vegan"),
    ),
)
KINDS = [
    f"{colour} {material} {noun}"
    for nouns, materials in DEPARTMENTS
    for noun, material, colour in itertools.product(nouns, materials, COLOURS)
]
"""Each kind of product is also one query."""
RESULTS_PER_QUERY = 20

SEGMENT_SHARES = {
    "device": {"desktop": 0.55, "mobile": 0.3, "tablet": 0.15},
    "locale": {"en-US": 0.5, "en-GB": 0.3, "en-CA": 0.2},
}
CONTEXT_FEATURES = {
    "on_mobile": ("device", "mobile"),
    "on_tablet": ("device", "tablet"),
    "in_britain": ("locale", "en-GB"),
    "in_canada": ("locale", "en-CA"),
}
PRODUCT_FEATURES: dict[str, Callable[[Floats], Floats]] = {
    "review_score": lambda merit: np.clip(3.8 + 0.45 * merit, 1, 5).round(1),
    "weekly_sales": lambda merit: np.exp(4 + merit).round(),
    "discount_percent": lambda merit: np.clip(20 + 8 * merit, 0, 60).round(),
    "delivery_days": lambda merit: np.clip(5 - 1.5 * merit, 1, 10).round(),
    "photo_quality": lambda merit: (1 / (1 + np.exp(-merit))).round(2),
}
"""How each standard normal merit of a product shows in a feature. Shoppers value all alike."""

_MATCH_WORTH = np.array([1.7, 0.9, 0.9])  # the right noun, material and colour
_MERIT_WORTH = 0.45
_GRADE_THRESHOLDS = (2.7, 3.4, 4.1)


@dataclass(frozen=True)
class Retrieved:
    """What search returns before ranking. Arrays have the shape (queries, results, ...)."""

    products: NDArray[np.int64]
    merits: Floats
    title_match: Floats
    semantic_match: Floats
    utility: Floats
    """The truth, from which grades and clicks both follow."""


def draw_queries(rng: np.random.Generator) -> pa.Table:
    """Return query_id, text, weight, device and locale."""
    count = len(KINDS)
    segments = {
        column: rng.permutation(
            np.repeat(list(shares), [round(share * count) for share in shares.values()])
        )
        for column, shares in SEGMENT_SHARES.items()
    }
    return pa.table(
        {
            "query_id": [f"q{number:03d}" for number in range(count)],
            "text": KINDS,
            "weight": np.ceil(rng.lognormal(3.5, 0.6, count)).astype(np.int64),
            **segments,
        }
    )


def documents() -> pa.Table:
    """Return doc_id and title. `Retrieved.products` counts its rows."""
    titles = [f"{brand} {kind}" for kind in KINDS for brand in BRANDS]
    return pa.table({"doc_id": [f"p{n:04d}" for n in range(len(titles))], "title": titles})


def retrieve(rng: np.random.Generator) -> Retrieved:
    """Draw a season's products and, for each query, results from its own department."""
    shape = (len(DEPARTMENTS[0][0]), len(DEPARTMENTS[0][1]), len(COLOURS))
    wanted = np.indices(shape).reshape(len(shape), -1).T
    offered = np.repeat(wanted, len(BRANDS), axis=0)
    fit = np.tile((wanted[:, None] == offered) @ _MATCH_WORTH, (len(DEPARTMENTS), 1))

    # The largest Gumbel-perturbed scores are a weighted sample without replacement.
    order = np.argpartition(-1.6 * fit - rng.gumbel(size=fit.shape), RESULTS_PER_QUERY, axis=1)
    chosen = np.sort(order[:, :RESULTS_PER_QUERY], axis=1)
    match = np.take_along_axis(fit, chosen, axis=1)
    products = chosen + (np.arange(len(KINDS)) // len(wanted) * len(offered))[:, None]
    merits = rng.normal(size=(len(KINDS) * len(BRANDS), len(PRODUCT_FEATURES)))[products]
    return Retrieved(
        products=products,
        merits=merits,
        title_match=(8 + 3 * rng.normal(match, 0.7)).round(2),
        semantic_match=(0.3 + 0.15 * rng.normal(match, 0.2)).round(3),
        utility=match + _MERIT_WORTH * merits.sum(axis=2),
    )


def feature_columns(retrieved: Retrieved, queries: pa.Table) -> dict[str, Floats]:
    """Return each feature, with a value for every query and result."""
    columns = {"title_match": retrieved.title_match, "semantic_match": retrieved.semantic_match}
    for index, (name, shown_as) in enumerate(PRODUCT_FEATURES.items()):
        columns[name] = shown_as(retrieved.merits[..., index])
    for name, (column, value) in CONTEXT_FEATURES.items():
        inside = np.asarray(queries[column]) == value
        columns[name] = np.repeat(inside, RESULTS_PER_QUERY).astype(np.float64)
    return {name: values.ravel() for name, values in columns.items()}


def grades(utility: Floats, rng: np.random.Generator, *, noise: float = 0.25) -> NDArray[np.int64]:
    """Return the grades, 0 to 3, that a slightly erratic rater would give."""
    return np.digitize(rng.normal(utility, noise), _GRADE_THRESHOLDS).ravel()


def attractiveness(utility: Floats) -> Floats:
    """Return the chance that a shopper who looks at a result clicks it."""
    return np.ravel(0.6 / (1 + np.exp(2 * (_GRADE_THRESHOLDS[1] + 0.3 - utility))))
