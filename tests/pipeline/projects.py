"""Small projects whose right verdicts are plain to see."""

import shutil

import yaml

N_QUERIES = 40
GRADES = {"best": 3, "good": 2, "fair": 1, "poor": 0}
ORDERS = {
    "ideal": ["best", "good", "fair", "poor"],
    "middling": ["fair", "poor", "good", "best"],
    "reversed": ["poor", "fair", "good", "best"],
}


def write_run(path, order, queries=range(N_QUERIES)):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        f"q{query} Q0 {doc} {rank} {-rank} tag\n"
        for query in queries
        for rank, doc in enumerate(ORDERS[order], start=1)
    ]
    path.write_text("".join(lines))


def write_labels(path, queries=range(N_QUERIES)):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [f"q{query},{doc},{grade}\n" for query in queries for doc, grade in GRADES.items()]
    path.write_text("query_id,doc_id,relevance\n" + "".join(rows))


def labels_project(folder, candidate="ideal", baseline="middling", **settings):
    """One candidate, named `next`. With the defaults it ships."""
    write_labels(folder / "labels" / "first.csv")
    write_run(folder / "runs" / "production.trec", baseline)
    write_run(folder / "runs" / "candidates" / "next.trec", candidate)
    config = {
        "qrels": "labels/*",
        "baseline": {"run": "runs/production.trec"},
        "candidates": {"run": "runs/candidates/*"},
        **settings,
    }
    (folder / "ranklens.yaml").write_text(yaml.safe_dump(config))
    return folder / "ranklens.yaml"


def edit_config(path, **sections):
    """Update sections key by key, and drop those given as None."""
    config = yaml.safe_load(path.read_text())
    for name, value in sections.items():
        merges = isinstance(value, dict) and isinstance(config.get(name), dict)
        config[name] = {**config[name], **value} if merges else value
    path.write_text(yaml.safe_dump({k: v for k, v in config.items() if v is not None}))
    return path


def copy_project(config, folder):
    shutil.copytree(config.parent, folder, dirs_exist_ok=True)
    return folder / config.name


def verdicts(printed):
    return {row["candidate"]: row["verdict"] for row in printed.json["rows"]}


def reasons(printed):
    return " ".join(reason for row in printed.json["rows"] for reason in row["reasons"])
