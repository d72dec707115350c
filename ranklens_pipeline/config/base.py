"""What the sections of the configuration share."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from ranklens_pipeline.errors import ConfigError, did_you_mean

_SHAPES = {
    "model_type": "give keys with values here",
    "dict_type": "give keys with values here",
    "tuple_type": "give a list here",
}


class Section(BaseModel):
    """A frozen group of settings, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in known:
                hint = did_you_mean(str(key), known) or f" Known keys: {', '.join(known)}."
                raise ValueError(f"unknown key {key!r}.{hint}")
        return given

    @classmethod
    def parse(cls, given: Any, *, folder: Path | None = None, source: str = "settings") -> Self:
        """Validate plain data, reading its paths relative to `folder`."""
        try:
            return cls.model_validate(given, context={"folder": folder})
        except ValidationError as error:
            # Pydantic's own text quotes the input, which may be a secret in the wrong place.
            problems = (
                ": ".join(
                    filter(None, [source, ".".join(map(str, problem["loc"])), _said(problem)])
                )
                for problem in error.errors()
            )
            raise ConfigError("\n".join(problems).replace("Value error, ", "")) from None


def _said(problem: Mapping[str, Any]) -> str:
    """Pydantic names Python's types, which a YAML file does not have."""
    return _SHAPES.get(problem["type"], str(problem["msg"]))


def _anchored(pattern: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder")
    if not pattern:
        raise ValueError("give a path; this one is empty")
    # fsspec takes these for unchanging, so an old verdict would stand for a new file.
    if re.search(r"(?i)^https?://|::.*://|://.*::", pattern):
        raise ValueError(
            "a change to a file at a web address, in an archive or in a cache cannot be seen. "
            "Copy it to a disk or an object store"
        )
    if folder is None or "://" in pattern:
        return pattern
    is_glob = glob.has_magic(pattern) and not (folder / pattern).exists()
    # Unlike pathlib's, this leaves a name such as `~old.csv` alone.
    expanded = os.path.expanduser(pattern)  # noqa: PTH111
    return str(Path(glob.escape(str(folder)) if is_glob else folder) / expanded)


def _local(path: str) -> str:
    if "://" in path:
        raise ValueError("give a path on a local or mounted disk, not a URL")
    return path


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def as_list(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Location = Annotated[str, BeforeValidator(_text), AfterValidator(_anchored)]
"""A path, folder, glob or URL. Relative ones start at the configuration file."""
Locations = Annotated[tuple[Location, ...], BeforeValidator(as_list)]
LocalPath = Annotated[Location, AfterValidator(_local)]
