"""Builders of small Pulumi projects on disk."""

import json
import shutil
import subprocess

from stack.plan.checks import make_plan
from stack.plan.config import load_config
from tests.support.corpus import ROOT
from tests.support.projects import write_specs

SHIPPED_PIPELINES = sorted(path.parent.name for path in ROOT.glob("pipeline_specs/*/pipeline.yaml"))
PROJECT = "acme-data"
SECRET = {"secure": "v1:encrypted"}


def build_orders_spec(
    sink="{table: shop.orders, mode: append}", columns="{id: long, note: string}", extra_yaml="", prefix="orders"
):
    return f"sources:\n  orders: {{upload: {prefix}/*.csv, columns: {columns}}}\nsinks: [{sink}]\n{extra_yaml}"


def write_stack(root, stack="dev", project=PROJECT, **settings):
    config = {"gcp:project": project, "fusion-stack:pipelines": ["*"]}
    config |= {key if ":" in key else f"fusion-stack:{key}": value for key, value in settings.items()}
    (root / f"Pulumi.{stack}.yaml").write_text(json.dumps({"config": config}, indent=2))


def write_project(root, specs=None, **settings):
    """Write a project to `root`. `specs` maps names to YAML, or lists the names of shipped specs."""
    root.mkdir(parents=True, exist_ok=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, root)
    for name in (specs := specs or {"orders": build_orders_spec()}):
        if isinstance(specs, dict):
            write_specs(root, **{name: specs[name]})
        else:
            shutil.copytree(ROOT / "pipeline_specs" / name, root / "pipeline_specs" / name, dirs_exist_ok=True)
    write_stack(root, **settings)
    return root


def load_plan(root, stack="dev"):
    return make_plan(root, load_config(root, stack))


def write_project_and_plan(root, specs=None, **settings):
    return load_plan(write_project(root, specs, **settings), settings.get("stack", "dev"))


def commit_project(root):
    git = ["git", "-C", root, "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start", "--allow-empty"]):
        subprocess.run([*git, *command], check=True)
