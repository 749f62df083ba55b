"""Loads a sandbox that has no manifest, and drafts one."""

from tests import inspecting
from tests.inspecting import writer
from tfgate.adopt import draft
from tfgate.platform.source import Variables

PARTIAL = 'terraform {\n  backend "s3" {}\n}\nvariable "env" {}\n'
RESOURCE = 'resource "terraform_data" "r" {}\n'


def drafted(project):
    return draft.draft_manifest(project, Variables())


def load(sandbox, files=None, **options):
    """Each draft of these tests has to pass both readers."""
    project = inspecting.load(sandbox, files, **options)
    drafted(project)
    return project


def prefixed(prefix):
    return writer("terraform.tfstate").replace("key =", f'workspace_key_prefix = "{prefix}"\n key =')
