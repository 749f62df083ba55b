"""Loads a sandbox as a project, in process, and writes the Terraform that such tests need."""

from tfgate.files.tree import WorkTree
from tfgate.platform.source import Variables
from tfgate.project.load import load_project


def load(sandbox, files=None, engine="terraform", **environ):
    sandbox.write(files or {})
    return load_project(WorkTree(sandbox.root), Variables(environ={"TFGATE_ENGINE": engine, **environ}))


def codes(project):
    """Tests leave a variable unset to get an unknown value, so that finding is left out."""
    return [finding.code for finding in project.findings if finding.code != "missing-variable"]


def only(project, code):
    (finding,) = [finding for finding in project.findings if finding.code == code]
    return finding


def pairs(project):
    return {(edge.source, edge.target) for edge in project.edges}


def writer(key, *outputs):
    declared = "".join(f'output "{name}" {{ value = 1 }}\n' for name in outputs)
    return f'terraform {{\n  backend "s3" {{\n    bucket = "b"\n    key = "{key}"\n  }}\n}}\n{declared}'


def read(key, name="up", more=""):
    """`key` is a template."""
    config = f'config = {{ bucket = "b", key = "{key}" }}'
    return f'data "terraform_remote_state" "{name}" {{\n  backend = "s3"\n  {config}\n  {more}\n}}\n'


def stack(name, more=""):
    return f'stack "{name}" {{\n  path = "{name}"\n  {more}\n}}\n'


def stack_files(project, name):
    stage = project.platform.stages[name]
    return project.inspector.files(stage.path, stage.stack, stage.env)
