"""The rows of the benchmark, in groups."""

from collections.abc import Collection

from bench.suite.extra import EXTRA_MODELS
from bench.suite.language import LANGUAGE_MODELS
from bench.suite.models import INT8_MODELS, MODELS
from bench.suite.primitives import PRIMITIVES

GROUPS: dict[str, Collection[str]] = {
    "models": MODELS,
    "int8": INT8_MODELS,
    "language": LANGUAGE_MODELS,
    "extra": EXTRA_MODELS,
    "primitives": PRIMITIVES,
}
GROUP_OF_ROW = {row: group for group, rows in GROUPS.items() for row in rows}
CASES = MODELS | INT8_MODELS | EXTRA_MODELS
