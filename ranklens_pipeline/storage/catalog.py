"""`catalog.duckdb`: views over the latest good tables, for people to query.

The pipeline never reads it and always replaces it whole, so holding it open stops nothing.
"""

import glob
from collections import defaultdict

import duckdb

from ranklens_pipeline.files import replacing
from ranklens_pipeline.storage.engines import connect_duckdb
from ranklens_pipeline.storage.store import WHOLE, Store, main_file

CATALOG_FILE = "catalog.duckdb"


def write_catalog(store: Store) -> None:
    selects = defaultdict(list)
    for address in store.current():
        entry = store.find(address)
        if entry is not None and not entry.failures:
            file = _literal(glob.escape(str(main_file(entry.folder))))
            label = (
                "" if address.partition == WHOLE else f'{_literal(address.partition)} "partition", '
            )
            selects[address.table].append(
                f"SELECT {label}* FROM read_parquet({file}, hive_partitioning = false)"
            )
    with replacing(store.folder / CATALOG_FILE) as draft, connect_duckdb() as connection:
        # Older DuckDB clients can open this storage version.
        connection.execute(f"ATTACH {_literal(str(draft))} AS catalog (STORAGE_VERSION 'v1.0.0')")
        connection.execute("BEGIN")
        for table, parts in selects.items():
            union = " UNION ALL BY NAME ".join(parts)
            connection.execute(f'CREATE VIEW catalog."{table}" AS {union}')
        connection.execute("COMMIT")
        connection.execute("DETACH catalog")


def _literal(text: str) -> str:
    return str(duckdb.ConstantExpression(text))
