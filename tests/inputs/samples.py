"""One small run and its labels, in every format."""

import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

RUN = [("007", "NA", 1500.5), ("007", "é", -0.25), ("7", "null", 3.0), ("7", "d#2", 2.0)]
GRADES = [("007", "NA", 2.0), ("007", "é", 0.0), ("7", "null", 1.5), ("7", "x", -1.0)]


def rows_of(source):
    return sorted(tuple(row.values()) for row in source.table.to_pylist())


def as_table(rows, value):
    return pa.table(list(zip(*rows, strict=True)), names=["query_id", "doc_id", value])


def as_nested(rows):
    return {query: {d: v for q, d, v in rows if q == query} for query, _, _ in rows}


def as_lines(template, rows, head=""):
    return (head + "".join(template.format(*row) for row in rows)).encode()


def written(write, table, **options):
    sink = io.BytesIO()
    write(table, sink, **options)
    return sink.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(lambda book, sink: book.save(sink), book)


def formats(rows, value):
    """Return the bytes of each format, by name."""
    table = as_table(rows, value)
    trec = as_lines("{} Q0 {} 1 {} tag\n" if value == "score" else "{} 0 {} {}\n", rows)
    return {
        "trec": trec,
        "gzip": gzip.compress(trec, mtime=0),
        "csv": as_lines("{},{},{}\n", rows, f"query_id,doc_id,{value}\n"),
        "quoted": as_lines('"{}","{}",{}\r\n', rows, f'"query_id","doc_id","{value}"\r\n'),
        "beir": as_lines("{}\t{}\t{}\n", rows, "query-id\tcorpus-id\tscore\n"),
        "nested": json.dumps(as_nested(rows), indent=1).encode(),
        "records": json.dumps(table.to_pylist()).encode(),
        "lines": "\n".join(map(json.dumps, table.to_pylist())).encode(),
        "parquet": written(pyarrow.parquet.write_table, table, write_page_checksum=True),
        "feather": written(pyarrow.feather.write_feather, table),
        "xlsx": workbook(notes=[["Read me"]], data=[["Title"], [], table.column_names, *rows]),
    }
