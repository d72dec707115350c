import fsspec
import pytest

from ranklens_pipeline import inputs
from ranklens_pipeline.errors import ConfigError, DataError
from ranklens_pipeline.inputs import sources
from tests.inputs.samples import RUN, formats, rows_of


def test_folders_and_globs_leave_out_hidden_and_temporary_files(save, tmp_path):
    for name in (".hidden", "~$b.xlsx", "c.csv.tmp", "_SUCCESS", "_temporary/d.csv"):
        save("", name)
    wanted = [str(save("", name)) for name in ("a[1].csv", "deep/b.csv")]
    assert sources.expand(tmp_path) == sources.expand(tmp_path / "*") == wanted
    assert sources.expand(wanted[::-1]) == sources.expand(tmp_path / "**/*.csv") == wanted
    assert sources.expand(tmp_path / "_temporary/*") == [str(tmp_path / "_temporary/d.csv")]
    assert sources.matches(tmp_path / "*") == [wanted[0], str(tmp_path / "deep")]


def test_each_path_must_match_something(save, tmp_path):
    with pytest.raises(DataError, match=r"\*\.tsv: no such file"):
        sources.expand([save(""), tmp_path / "*.tsv"])


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("runs/bm25.trec.gz", "bm25"),
        ("v1.2.onnx", "v1.2"),
        ("input.test1.gz", "input.test1"),
        ("a/v1.2/", "v1.2"),
    ],
)
def test_a_name_loses_only_the_endings_of_formats(path, name):
    assert sources.stem(path) == name


def test_files_are_seeds_but_spark_parts_are_one_run(save, tmp_path):
    for name, query in [("a.trec", 1), ("b/part-0", 1), ("b/part-1", 2)]:
        save(f"{query} Q0 d 1 1 x\n", name)
    seeds = inputs.ranker(tmp_path)
    assert [(seed.name, seed.counts["lists"]) for seed in seeds] == [("a", 1), ("b", 2)]


def test_urls_go_through_fsspec(tmp_path):
    store, files = fsspec.filesystem("memory"), formats(RUN, "score")
    bucket = f"memory://{tmp_path.name}"
    store.pipe({f"{bucket}/runs/{kind}": files[kind] for kind in ("gzip", "parquet")})
    store.pipe({f"{bucket}/runs/_SUCCESS": b"", f"{bucket}/runs/_temporary/part-0": b""})
    for url in (f"{bucket}/runs", f"{bucket}/runs/*", f"{bucket}/runs/**"):
        assert list(map(rows_of, inputs.ranker(url))) == [sorted(RUN)] * 2
    store.rm(bucket, recursive=True)


def test_a_message_shows_no_password_or_signature():
    with pytest.raises(ConfigError, match=r"^unheard://bucket/run cannot be opened") as raised:
        inputs.run("unheard://me:secret@bucket/run?signature=secret")
    assert "secret" not in str(raised.value)


def test_an_error_of_an_object_store_is_a_data_error_without_secrets():
    class Refusing(fsspec.AbstractFileSystem):
        def info(self, path):
            return {"type": "file"}

        def _open(self, path, **options):
            raise RuntimeError(f"403 for {path}")

    fsspec.register_implementation("refusing", Refusing, clobber=True)
    with pytest.raises(DataError, match="cannot be read: 403 for bucket/run") as raised:
        inputs.run("refusing://me:secret@bucket/run?signature=secret")
    assert "secret" not in str(raised.value)
    assert raised.value.__cause__ is None
