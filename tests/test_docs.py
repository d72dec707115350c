"""The manual's examples run, its references are complete, and its links lead somewhere."""

import re
import shlex
import typing
from pathlib import Path

import pytest

from ranklens_pipeline.cli import COMMANDS
from ranklens_pipeline.config.base import Section
from ranklens_pipeline.config.project import Config
from ranklens_pipeline.pipeline.steps import STEPS
from tests.pipeline.projects import copy_project

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=\"(.+?)\")?\n(.*?)^```", re.MULTILINE | re.DOTALL)
SERVERS = ("ranklens ui", "ranklens demo")


def commands_in(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("ranklens ") and not line.startswith(SERVERS)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, demo, tmp_path, monkeypatch, ranklens):
    """In a copy of the demo shop. A block with a title is a file, and is written first."""
    blocks = [b for b in BLOCK.findall(page.read_text()) if b[0] in ("python", "bash") or b[1]]
    monkeypatch.chdir(copy_project(demo / "ranklens.yaml", tmp_path).parent if blocks else tmp_path)
    namespace = {"__name__": "example"}
    for language, title, block in blocks:
        if title:
            Path(title).write_text(block)
        elif language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        else:
            for command in commands_in(block):
                words = shlex.split(command.partition(" > ")[0], comments=True)[1:]
                printed = ranklens(*words)
                assert printed.code in (0, 4, 5), f"{command}\n{printed.err}"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_command_and_table_is_in_its_reference():
    commands, tables = ((DOCS / name).read_text() for name in ("commands.md", "tables.md"))
    assert [name for name in COMMANDS if f"`ranklens {name}" not in commands] == []
    assert [step.name for step in STEPS if f"`{step.name}`" not in tables] == []


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for argument in typing.get_args(annotation):
        yield from keys_of(argument)


def test_every_key_of_the_configuration_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    missing = {key for key in keys_of(Config) if not re.search(rf"[`.{{ ]{key}[`:.]", manual)}
    assert missing == set()


def test_the_architecture_page_names_every_folder():
    page = (DOCS / "architecture.md").read_text()
    folders = [path.parent.name for path in ROOT.glob("ranklens_pipeline/*/__init__.py")]
    assert [name for name in folders if f"{name}/" not in page] == []
