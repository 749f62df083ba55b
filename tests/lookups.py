"""Writes stacks that create and look up objects."""

from tests.inspecting import load, stack


def block(kind, type_, *arguments, name="x"):
    return f'{kind} "{type_}" "{name}" {{\n' + "".join(f"  {a}\n" for a in arguments) + "}\n"


def made(type_, *arguments, **label):
    return block("resource", type_, *arguments, **label)


def found(type_, *arguments, **label):
    return block("data", type_, *arguments, **label)


def provider(name, *arguments):
    return f'provider "{name}" {{\n' + "".join(f"  {a}\n" for a in arguments) + "}\n"


def call(source, *arguments, name="m"):
    return f'module "{name}" {{\n  source = "{source}"\n' + "".join(f"  {a}\n" for a in arguments) + "}\n"


def parameter(path, *more, **label):
    return made("aws_ssm_parameter", f'name = "{path}"', *more, **label)


def lookup(path, *more, **label):
    return found("aws_ssm_parameter", f'name = "{path}"', *more, **label)


def project_of(sandbox, manifest=None, **stacks):
    """Each stack is one file. The manifest has no edge unless it is given."""
    files = {f"{name}/main.tf": code for name, code in stacks.items()}
    return load(sandbox, files | {"tfgate.hcl": manifest or "".join(map(stack, stacks))})


def joined(project):
    """As "creator>reader"."""
    return {f"{a}>{b}".replace("stack.", "").replace('"', "") for a, b in project.audit.creators.pairs}
