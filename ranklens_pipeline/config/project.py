"""The whole of `ranklens.yaml`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ranklens_pipeline.config.alerts import AlertSettings, LinkSettings
from ranklens_pipeline.config.base import LocalPath, Locations, Names, Section, as_list
from ranklens_pipeline.config.events import EngineSettings, EventSettings
from ranklens_pipeline.config.explain import ExplainSettings
from ranklens_pipeline.config.gate import GateSettings
from ranklens_pipeline.config.monitoring import MonitoringSettings
from ranklens_pipeline.config.offpolicy import OffPolicySettings
from ranklens_pipeline.config.triggers import TriggerSettings
from ranklens_pipeline.errors import ConfigError

FILE_NAME = "ranklens.yaml"
FILE_VARIABLE = "RANKLENS_CONFIG"
DEMO_FOLDER = "ranklens-demo"
MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 50_000


def _cron(text: str) -> str:
    if not re.fullmatch(r"@\w+|([\w*/,?#-]+ +){4}[\w*/,?#-]+", text):
        raise ValueError('give a cron expression of five fields, such as "0 6 * * *"')
    return text


Cron = Annotated[str, AfterValidator(_cron)]


class Rankers(Section):
    """Where rankers are: as run files, as model files, or both."""

    run: Locations = ()
    model: Locations = ()
    source: Locations = ()
    """The models from which ONNX files of the same name were exported."""

    @model_validator(mode="after")
    def _name_some(self) -> Self:
        if not self.run and not self.model:
            raise ValueError("give `run` or `model`, as in {run: runs/production.trec}")
        return self


class RunColumns(Section):
    query: str | None = None
    doc: str | None = None
    score: str | None = None
    rank: str | None = None
    list_id: str | None = None


class LabelColumns(Section):
    query: str | None = None
    doc: str | None = None
    relevance: str | None = None


class QueryColumns(Section):
    query: str | None = None
    text: str | None = None
    weight: str | None = None


class DocumentColumns(Section):
    doc: str | None = None
    title: str | None = None


class Columns(Section):
    """Column names that differ from the defaults, by table."""

    run: RunColumns = RunColumns()
    qrels: LabelColumns = LabelColumns()
    queries: QueryColumns = QueryColumns()
    documents: DocumentColumns = DocumentColumns()
    features: LabelColumns = LabelColumns()

    def of(self, table: str) -> dict[str, Any]:
        """Return the keywords for a table's reader."""
        renames: Section = getattr(self, table)
        return renames.model_dump(exclude_none=True)


class Config(Section):
    """One gate: its inputs, its rules and its automation."""

    folder: LocalPath = Field(default=".", validate_default=True)
    """Where a metric's `module:function` is looked for."""
    store: LocalPath = Field(default=".ranklens", validate_default=True)
    qrels: Locations = ()
    gold: Locations = ()
    queries: Locations = ()
    documents: Locations = ()
    features: Locations = ()
    baseline: Rankers
    candidates: Rankers
    metrics: Names = ("ndcg@10",)
    segments: Annotated[tuple[Names, ...], BeforeValidator(as_list)] = ()
    columns: Columns = Columns()
    strict: bool = True
    seed: int = Field(default=0, ge=0)
    events: EventSettings | None = None
    engine: EngineSettings = Field(default="duckdb", validate_default=True)
    offpolicy: OffPolicySettings = OffPolicySettings()
    gate: GateSettings = GateSettings()
    explain: ExplainSettings = ExplainSettings()
    suites: dict[str, LocalPath] = Field(default_factory=dict)
    monitoring: MonitoringSettings = MonitoringSettings()
    schedule: Cron | None = None
    alerts: tuple[AlertSettings, ...] = ()
    links: LinkSettings = LinkSettings()
    triggers: TriggerSettings = TriggerSettings()

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if not self.qrels and self.events is None:
            raise ValueError("a gate needs evidence: set `qrels`, `events` or both")
        if self.gold and not self.qrels:
            raise ValueError("`gold` corrects the cheap labels in `qrels`, so set `qrels` too")
        if self.baseline.run and self.baseline.model:
            raise ValueError("baseline: give either `run` or `model`")
        if (self.baseline.model or self.candidates.model) and not self.features:
            raise ValueError("a model needs `features` to score")
        return self

    @property
    def cuts(self) -> tuple[tuple[str, ...], ...]:
        """The cuts of `segments`, and those that a protected segment needs."""
        cuts = (*self.segments, *self.gate.cuts)
        return tuple({frozenset(cut): cut for cut in cuts if cut}.values())

    @property
    def segment_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for cut in self.cuts for column in cut))

    @property
    def event_columns(self) -> tuple[str, ...]:
        """The segment columns to carry over from the shows, if they have them."""
        return tuple(dict.fromkeys([*self.segment_columns, *self.offpolicy.propensity.by]))


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def config_path(given: str | os.PathLike[str] | None = None) -> Path:
    """Return the given file, else the one in RANKLENS_CONFIG, else ./ranklens.yaml."""
    path = Path(given or os.environ.get(FILE_VARIABLE) or FILE_NAME).absolute()
    return path / FILE_NAME if path.is_dir() else path


def config_or_demo(given: str | None = None) -> Path:
    """Return the configuration's path, or the demo's if none is named and none is here."""
    path = config_path(given)
    demo = config_path(DEMO_FOLDER)
    is_named = given or os.environ.get(FILE_VARIABLE)
    return demo if not is_named and not path.exists() and demo.is_file() else path


def load_config(source: ConfigSource = None) -> Config:
    """Validate a file, or a mapping whose paths start at the working directory."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return Config.parse(source, folder=Path.cwd(), source="configuration")
    path = config_path(source)
    if not path.is_file():
        raise ConfigError(f"{path} does not exist. Write one with `ranklens init`.")
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES:,} bytes. Is it the right file?")
    return Config.parse(read_yaml(path), folder=path.parent, source=str(path))


def read_yaml(path: Path) -> Any:
    """Read a small YAML file, refusing repeated keys and runaway nesting."""
    try:
        loader = yaml.SafeLoader(path.read_bytes())
        root = loader.get_single_node()
        _check_shape(root, path)
        return {} if root is None else loader.construct_document(root)
    except RecursionError:
        raise ConfigError(f"{path} nests deeper than {MAX_DEPTH} levels.") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(
            f"{path}{line}: {error.problem}. Indent with spaces, and quote a value that starts "
            "with * or holds a colon."
        ) from None
    except (yaml.YAMLError, ValueError, OSError) as error:
        raise ConfigError(f"{path} cannot be read as YAML: {error}") from None


def _check_shape(root: yaml.Node | None, path: Path) -> None:
    pending = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise ConfigError(f"{path} nests deeper than {MAX_DEPTH} levels.")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, item in node.value:
                # YAML keeps the last of two, which could drop a guard without a word.
                if str(key.value) in seen:
                    raise ConfigError(
                        f"{path}, line {key.start_mark.line + 1}: {key.value!r} is set twice. "
                        "Keep one."
                    )
                seen.add(str(key.value))
                pending.append((item, depth + 1))
    raise ConfigError(f"{path} holds more than {MAX_VALUES:,} values.")
