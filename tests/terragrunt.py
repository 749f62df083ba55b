"""Small Terragrunt repositories, and the real terragrunt for those that a test wrote."""

import json
import shutil

from bench import terragrunt_live
from tests.sandbox import need
from tfgate.files.tree import WorkTree
from tfgate.platform.source import Variables
from tfgate.project.load import load_project

ROOT = """
remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { bucket = "b", key = "${path_relative_to_include()}/state", s3_bucket_tags = { a = "b" } }
}
"""
INCLUDE = 'include "root" { path = find_in_parent_folders("root.hcl") }\n'
NETWORK = 'resource "terraform_data" "net" {}\noutput "id" { value = terraform_data.net.id }\n'
APP = 'variable "net" { default = "" }\nresource "terraform_data" "app" { input = var.net }\n'


def unit(module, more=""):
    """Its own lines start at 3."""
    return f'{INCLUDE}terraform {{ source = "${{dirname(find_in_parent_folders("root.hcl"))}}/modules//{module}" }}\n{more}\n'


def dependency(name="net", more=""):
    return f'dependency "{name}" {{\n  config_path = "../{name}"\n  {more}\n}}\n'


def pair(sandbox, app=None, **files):
    """The units net and app."""
    wired = dependency() + "inputs = { net = dependency.net.outputs.id }"
    return sandbox.write(
        {
            "root.hcl": ROOT,
            "modules/net/main.tf": NETWORK,
            "modules/app/main.tf": APP,
            "net/terragrunt.hcl": unit("net"),
            "app/terragrunt.hcl": unit("app", wired if app is None else app),
        }
    )


def live(sandbox, environments=("dev", "prod"), units=5):
    terragrunt_live.write(sandbox.root, list(environments), units)
    return sandbox.commit()


def declared(sandbox, files=None, **environ):
    sandbox.write(files or {})
    variables = Variables(environ={"TFGATE_ENGINE": "terraform", **environ})
    return load_project(WorkTree(sandbox.root), variables, scope="declared")


def edges(project):
    stages = project.platform.stages
    return {(stages[edge.source].path, stages[edge.target].path) for edge in project.platform.edges}


def paths(project):
    return sorted(stage.path for stage in project.platform.stages.values())


def found(project):
    return [(f.severity, f.code, f.file, f.line) for f in project.findings if f.severity != "note"]


def inputs(project, folder):
    return project.inspector.units[folder].values().inputs


def terragrunt(sandbox, *arguments, folder=".", engine="terraform"):
    need(shutil.which("terragrunt"), "terragrunt")
    sandbox.env |= {"TG_TF_PATH": engine, "TG_NON_INTERACTIVE": "true", "TG_NO_COLOR": "true"}
    return sandbox.run("terragrunt", *arguments, folder=folder)


def terragrunt_json(sandbox, *arguments, **options):
    return json.loads(terragrunt(sandbox, *arguments, "--json", **options))
