"""Real Spark and Trino for the tests marked `services`, and a way to give them tables."""

import json
import os
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ranklens_pipeline.config.events import EngineSettings
from ranklens_pipeline.storage.engines import Spark, open_engine

TRINO_PORT = os.environ.get("RANKLENS_TRINO_PORT", "18080")
ENGINES = {
    "spark": {
        "spark": {
            "url": "local[2]",
            "config": {
                "spark.driver.bindAddress": "127.0.0.1",
                "spark.driver.host": "127.0.0.1",
                "spark.ui.enabled": False,
                "spark.ui.showConsoleProgress": False,
                "spark.sql.shuffle.partitions": 1,
                # Compiling and tuning a query take longer than running it on a few thousand rows.
                "spark.sql.adaptive.enabled": False,
                "spark.sql.constraintPropagation.enabled": False,
                "spark.sql.maxPlanStringLength": 1000,
                "spark.sql.codegen.factoryMode": "NO_CODEGEN",
                "spark.sql.codegen.wholeStage": False,
                "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
                # No result may depend on this.
                "spark.sql.session.timeZone": "Asia/Kathmandu",
            },
        }
    },
    # `.ci/trino start` serves this.
    "trino": {"trino": f"http://test@127.0.0.1:{TRINO_PORT}/memory/default"},
}


@contextmanager
def warehouse(name):
    with open_engine(EngineSettings.parse(ENGINES[name])) as engine:
        yield engine


def load(engine, name, table, folder):
    """Create a table in the engine, and return its setting."""
    if isinstance(engine, Spark):
        pq.write_table(table, folder / f"{name}.parquet")
        engine.session.read.parquet(str(folder / f"{name}.parquet")).createOrReplaceTempView(name)
    else:
        _load_into_trino(engine, name, table)
    return {"table": name}


def _load_into_trino(engine, name, table):
    """The memory connector reads no files, so rows travel as JSON inside the statements."""
    columns = [f'"{field.name}"' for field in table.schema]
    types = [_trino_type(field.type) for field in table.schema]
    sent = ["VARCHAR" if kind.startswith("TIMESTAMP") else kind for kind in types]
    cursor = engine.connection.cursor()
    cursor.execute(f"DROP TABLE IF EXISTS {name}")
    cursor.execute(f"CREATE TABLE {name} ({', '.join(map('{} {}'.format, columns, types))})")
    for batch in table.to_batches(max_chunksize=2000):
        rows = json.dumps([list(row.values()) for row in batch.to_pylist()], default=str)
        cursor.execute(
            f"INSERT INTO {name} SELECT {', '.join(map('CAST({} AS {})'.format, columns, types))}"
            f" FROM UNNEST(CAST(json_parse({engine.dialect.literal(rows)})"
            f" AS ARRAY(ROW({', '.join(sent)})))) AS t ({', '.join(columns)})"
        ).fetchall()


def _trino_type(kind):
    if pa.types.is_timestamp(kind):
        return "TIMESTAMP(6) WITH TIME ZONE" if kind.tz else "TIMESTAMP(6)"
    if pa.types.is_map(kind):
        return f"MAP(VARCHAR, {_trino_type(kind.item_type)})"
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return f"ARRAY({_trino_type(kind.value_type)})"
    if pa.types.is_struct(kind):
        return "ROW(" + ", ".join(f'"{f.name}" {_trino_type(f.type)}' for f in kind) + ")"
    if pa.types.is_integer(kind):
        return "BIGINT"
    return "DOUBLE" if pa.types.is_floating(kind) else "VARCHAR"
