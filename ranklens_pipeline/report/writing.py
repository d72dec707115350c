"""Writing reports."""

import os
from collections.abc import Sequence
from pathlib import Path

from ranklens_pipeline.errors import UsageError
from ranklens_pipeline.files import write_text
from ranklens_pipeline.report.blocks import Document
from ranklens_pipeline.report.documents import report_document, summary_document
from ranklens_pipeline.report.findings import Findings, OverviewEntry
from ranklens_pipeline.report.markdown import document_markdown
from ranklens_pipeline.report.overview import overview_document

_HTML, _MARKDOWN = (".html", ".htm"), (".md", ".markdown")


def check_report_path(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that no report can be written to, so that a caller can before its work."""
    target = Path(path)
    if target.suffix.lower() not in _HTML + _MARKDOWN or target.is_dir():
        raise UsageError(f"{path}: a report is a file whose name ends in .html or .md.")
    return target


def write_report(path: str | os.PathLike[str], findings: Findings) -> None:
    """Replace `path` with an HTML or Markdown report, by its suffix. No reader sees a part."""
    _write(check_report_path(path), report_document(findings))


def write_overview(path: str | os.PathLike[str], entries: Sequence[OverviewEntry]) -> None:
    """Write a page that ranks candidates and links to their reports, by relative addresses."""
    target = check_report_path(path)
    _write(target, overview_document(entries, target.parent))


def markdown_summary(findings: Findings) -> str:
    """Return the verdict and its main evidence, short enough for a pull request's comment."""
    return document_markdown(summary_document(findings), level=2)


def _write(target: Path, document: Document) -> None:
    if target.suffix.lower() in _MARKDOWN:
        write_text(target, document_markdown(document))
    else:
        from ranklens_pipeline.report.page import document_html

        write_text(target, document_html(document))
