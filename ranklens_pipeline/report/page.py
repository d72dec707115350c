"""A document as one HTML file that needs nothing else."""

import base64
import hashlib
import importlib.metadata
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ranklens_pipeline import __version__
from ranklens_pipeline.report.blocks import CELL_LIMIT, TEXT_LIMIT, Document
from ranklens_pipeline.report.charts import legend
from ranklens_pipeline.report.wording import shortened
from ranklens_pipeline.text_tables import harmless

_TEMPLATES = Path(__file__).with_name("templates")


def document_html(document: Document) -> str:
    """Return the page. Its security policy lets only its own scripts run, and nothing load."""
    templates = _environment()
    body = templates.get_template("body.html").render(document=document, version=__version__)
    scripts = [_read(_TEMPLATES / "page.js")]
    if 'class="chart"' in body:
        scripts.insert(0, _plotly_script())
    return templates.get_template("page.html").render(
        title=document.title,
        style=_read(_TEMPLATES / "page.css"),
        body=Markup(body),
        scripts=scripts,
        digests=[base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["brief"] = lambda text: shortened(text, CELL_LIMIT)
    environment.filters["legend"] = legend
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _printable(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return harmless(shortened(value, TEXT_LIMIT)) if is_text else value


def _plotly_script() -> Markup:
    # Found without importing Plotly, which would take as long as the rest of the report.
    package = importlib.metadata.distribution("plotly")
    return _read(Path(str(package.locate_file("plotly/package_data/plotly.min.js"))))


@cache
def _read(path: Path) -> Markup:
    return Markup(path.read_text(encoding="utf-8"))
