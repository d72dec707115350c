"""Trino. It is only ever sent SELECT statements, so read access is enough."""

import getpass
import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from ranklens_pipeline.config.events import TrinoSettings
from ranklens_pipeline.errors import ConfigError, DataError, import_optional
from ranklens_pipeline.storage.engines.base import Engine
from ranklens_pipeline.storage.engines.dialects import TRINO


class Trino(Engine):
    dialect = TRINO

    def __init__(self, settings: TrinoSettings) -> None:
        self._trino = import_optional("trino", install="ranklens-pipeline[trino]")
        self._url = settings.url
        url = urlsplit(settings.url)
        catalog, _, schema = url.path.strip("/").partition("/")
        user = unquote(url.username or getpass.getuser())
        auth = None
        if settings.password_env:
            auth = self._trino.auth.BasicAuthentication(user, _secret(settings.password_env))
        elif settings.token_env:
            auth = self._trino.auth.JWTAuthentication(_secret(settings.token_env))
        self.connection = self._trino.dbapi.connect(
            host=url.hostname,
            port=url.port or (443 if url.scheme == "https" else 80),
            http_scheme=url.scheme,
            user=user,
            auth=auth,
            catalog=catalog or None,
            schema=schema or None,
            source="ranklens",
            timezone="UTC",
        )

    def describe(self, select: str) -> dict[str, str]:
        with self._cursor() as cursor:
            cursor.execute(f"{select} LIMIT 0").fetchall()
            return {column.name: column.type_code for column in cursor.description}

    def run(self, sql: str) -> pa.Table:
        with self._cursor() as cursor:
            rows = cursor.execute(sql).fetchall()
            names = [column.name for column in cursor.description]
        return pa.table(list(zip(*rows, strict=True)) or [() for _ in names], names=names)

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        errors = self._trino.exceptions
        try:
            with closing(self.connection.cursor()) as cursor:
                yield cursor
        except errors.TrinoUserError as error:
            raise DataError(f"Trino: {error.message}") from error
        except (errors.Error, errors.HttpError) as error:
            raise ConfigError(f"Trino at {self._url} failed: {error}") from error
        except json.JSONDecodeError:
            raise ConfigError(f"{self._url} does not answer as Trino does. Check `url`.") from None


def _secret(variable: str) -> str:
    if not (secret := os.environ.get(variable)):
        raise ConfigError(f"Set the environment variable {variable} to sign in to Trino.")
    return secret
