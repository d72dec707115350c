"""The SQL files, rendered for one dialect. A line `-- step NAME [keep]` starts each query."""

import functools
import re
from pathlib import Path
from typing import Any

import jinja2

from ranklens_pipeline.storage.engines import Step
from ranklens_pipeline.storage.engines.dialects import Dialect


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("sql")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )


def render_steps(template: str, dialect: Dialect, **values: Any) -> list[Step]:
    """Return the steps of `sql/<template>.sql`. Users' text must be quoted before it gets here."""
    text = _environment().get_template(f"{template}.sql").render(vars(dialect) | values)
    _, *parts = re.split(r"^-- step (\w+) ?(keep)?$", text, flags=re.M)
    return [
        Step(name, select.strip(), keep=bool(keep))
        for name, keep, select in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
