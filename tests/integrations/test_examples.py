"""The component and the CI job of `examples/`."""

import shutil
import subprocess

import dagster as dg
import pytest
import yaml

from ranklens_pipeline.integrations.component import RanklensGate
from tests.automation.team import BETTER, WORSE, Team
from tests.conftest import ROOT

EXAMPLES = ROOT / "examples"
DG_PROJECT = """
[project]
name = "shop"
version = "1"
[tool.dg]
directory_type = "project"
[tool.dg.project]
root_module = "shop"
[tool.dg.cli.telemetry]
enabled = false
"""
DEFINITIONS = """
from pathlib import Path
import dagster as dg

defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path, instance=None)
    team.configure(alerts=[])
    return team


def test_components_stand_side_by_side_between_a_teams_own_assets(team):
    @dg.asset
    def trained_model(): ...

    @dg.asset(
        deps=[dg.AssetKey(["shop", "search", "release_decision"])],
        partitions_def=dg.DynamicPartitionsDefinition(name="shop_search_candidates"),
    )
    def promote_model(): ...

    attributes = [
        {
            "key_prefix": "shop/search",
            "upstream": {"candidate_run": "trained_model"},
            "downstream": ["promote_model"],
        },
        {"key_prefix": "ads"},
    ]
    context = dg.ComponentTree.for_test().load_context
    gates = (
        RanklensGate(config=str(team.config), **each).build_defs(context) for each in attributes
    )
    merged = dg.Definitions.merge(*gates, dg.Definitions(assets=[trained_model, promote_model]))
    dg.Definitions.validate_loadable(merged)
    candidate_run = merged.resolve_asset_graph().get(
        dg.AssetKey(["shop", "search", "candidate_run"])
    )
    assert trained_model.key in candidate_run.parent_keys
    assert "promote_model" in merged.resolve_job_def("shop_search_gate").graph.node_dict
    assert "promote_model" not in merged.resolve_job_def("ads_gate").graph.node_dict


@pytest.mark.services
def test_dg_accepts_the_component_and_refuses_a_misspelt_attribute(team, environment):
    folder = team.folder / "src/shop/defs/gate"
    folder.mkdir(parents=True)
    (team.folder / "pyproject.toml").write_text(DG_PROJECT)
    (team.folder / "src/shop/definitions.py").write_text(DEFINITIONS)
    for package in (folder.parent, folder.parent.parent):
        (package / "__init__.py").touch()
    defs = folder / "defs.yaml"
    shutil.copy(EXAMPLES / "defs.yaml", defs)
    environment.setenv("RANKLENS_CONFIG", "../../../../ranklens.yaml")
    environment.setenv("PYTHONPATH", str(team.folder / "src"))

    def run_dg(*words):
        done = subprocess.run(
            ["dg", *words], cwd=team.folder, capture_output=True, text=True, check=False
        )
        return done.returncode, done.stdout + done.stderr

    code, printed = run_dg("check", "defs")
    assert code == 0, printed
    assert "search/release_decision" in run_dg("list", "defs", "--json")[1]
    defs.write_text(defs.read_text().replace("key_prefix", "key_prefx"))
    code, printed = run_dg("check", "yaml")
    assert code != 0
    assert "key_prefx" in printed


@pytest.mark.services
@pytest.mark.parametrize(
    ("order", "code", "verdict"), [(BETTER, 0, "Ship"), (WORSE, 4, "Do not ship")]
)
def test_the_ci_job_writes_a_summary_and_fails_unless_it_ships(
    team, environment, order, code, verdict
):
    steps = yaml.safe_load((EXAMPLES / "github_workflow.yml").read_text())["jobs"]["gate"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == "Gate")
    summary = team.folder / "summary.md"
    environment.setenv("GITHUB_STEP_SUMMARY", str(summary))
    team.write_run("next/new", order)
    assert subprocess.run(["bash", "-ec", script], cwd=team.folder, check=False).returncode == code
    assert summary.read_text(encoding="utf-8").startswith(f"## {verdict}")
    assert list((team.folder / steps[-1]["with"]["path"]).rglob("report.html"))
