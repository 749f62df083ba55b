"""A generated Terragrunt repository that applies with no provider, cloud or network.

Each environment has a network, a database, and services that form a binary tree. States go to .state/, and
every mock value starts with "mock-".
"""

from pathlib import Path

ROOT = """\
locals {
  env   = read_terragrunt_config(find_in_parent_folders("env.hcl")).locals
  state = "${get_parent_terragrunt_dir()}/.state"
}

remote_state {
  backend = "local"
  generate = {
    path      = "backend.tf"
    if_exists = "overwrite_terragrunt"
  }
  config = {
    path = "${local.state}/${path_relative_to_include()}/terraform.tfstate"
  }
}

generate "context" {
  path      = "context.tf"
  if_exists = "overwrite_terragrunt"
  contents  = <<-EOF
    terraform {
      required_version = ">= 1.4"
    }

    locals {
      region = "${local.env.region}"
    }
  EOF
}

terraform {
  extra_arguments "locking" {
    commands  = get_terraform_commands_that_need_locking()
    arguments = ["-lock-timeout=1m"]
  }

  extra_arguments "overrides" {
    commands           = get_terraform_commands_that_need_vars()
    optional_var_files = ["${get_terragrunt_dir()}/overrides.tfvars"]
  }

  before_hook "record" {
    commands = ["plan", "apply"]
    execute = [
      "sh", "-c", "mkdir -p \\"$1\\" && echo \\"$TG_CTX_COMMAND $2\\" >> \\"$1/hooks.log\\"",
      "record", local.state, path_relative_to_include(),
    ]
  }
}

# No module declares cost_centre. Shared inputs that a module ignores are usual.
inputs = {
  environment = local.env.name
  cost_centre = "platform"
  tags        = { environment = local.env.name, owner = get_env("LIVE_OWNER", "platform") }
}
"""

ENV = """\
locals {
  name     = "@name@"
  region   = "region-@region@"
  cidr     = "10.@number@.0.0/16"
  replicas = @replicas@
}
"""

COMMON = """\
locals {
  env     = read_terragrunt_config(find_in_parent_folders("env.hcl")).locals
  modules = "${dirname(find_in_parent_folders("root.hcl"))}/modules"
}
"""

NEEDS_NETWORK = """
dependency "network" {
  config_path = "${get_terragrunt_dir()}/../network"

  mock_outputs                            = { id = "mock-network", subnets = ["mock-subnet"] }
  mock_outputs_allowed_terraform_commands = ["init", "validate", "plan", "show"]
}
"""

ENVCOMMON = {
    "network": """
inputs = {
  cidr = local.env.cidr
  tags = { tier = "network" }
}
""",
    "database": NEEDS_NETWORK
    + """
inputs = {
  subnets = dependency.network.outputs.subnets
  tags    = { tier = "data" }
}
""",
    "service": NEEDS_NETWORK
    + """
dependency "database" {
  config_path = "../database"

  mock_outputs                            = { host = "mock-host", password = "mock-password" }
  mock_outputs_allowed_terraform_commands = ["init", "validate", "plan", "show"]
  mock_outputs_merge_strategy_with_state  = "shallow"
}

inputs = {
  network_id  = dependency.network.outputs.id
  db_host     = dependency.database.outputs.host
  db_password = dependency.database.outputs.password
  replicas    = local.env.replicas
  ports       = [443]
  tags        = { tier = "service" }
}
""",
}

UNIT = """\
include "root" {
  path           = find_in_parent_folders("root.hcl")
  merge_strategy = "deep"
}

include "common" {
  path           = "${dirname(find_in_parent_folders("root.hcl"))}/_envcommon/@kind@.hcl"
  expose         = true
  merge_strategy = "deep"
}

terraform {
  source = "${include.common.locals.modules}//@kind@"
}
@blocks@
inputs = {
  name = basename(get_terragrunt_dir())
@inputs@}
"""

NEEDS_UPSTREAM = """
dependency "upstream" {
  config_path = "../@upstream@"

  mock_outputs                            = { url = "mock-url" }
  mock_outputs_allowed_terraform_commands = ["init", "validate", "plan", "show"]
}
"""

COMES_AFTER = """
dependencies {
  paths = ["../@sibling@"]
}
"""

LABEL = """\
variable "parts" { type = list(string) }

output "text" { value = join("-", var.parts) }
"""

MODULE = """\
variable "name" { type = string }
variable "environment" { type = string }
variable "tags" { type = map(string) }

# The source's // puts this sibling in the working folder. local.region is generated.
module "label" {
  source = "../label"
  parts  = [var.environment, local.region, var.name]
}
"""

MODULES = {
    "network": """
variable "cidr" { type = string }

resource "terraform_data" "network" {
  input = { label = module.label.text, cidr = var.cidr, tags = var.tags }
}

resource "terraform_data" "subnet" {
  count = 2
  input = { network = terraform_data.network.id, cidr = cidrsubnet(var.cidr, 8, count.index) }
}

output "id" { value = terraform_data.network.id }
output "subnets" { value = terraform_data.subnet[*].id }
""",
    "database": """
variable "subnets" { type = list(string) }

resource "terraform_data" "database" {
  input = { label = module.label.text, subnets = var.subnets, tags = var.tags }
}

output "host" { value = "${module.label.text}.db.invalid" }

output "password" {
  value     = sha1(terraform_data.database.id)
  sensitive = true
}
""",
    "service": """
variable "network_id" { type = string }
variable "db_host" { type = string }
variable "replicas" { type = number }
variable "ports" { type = list(number) }

variable "db_password" {
  type      = string
  sensitive = true
}

variable "upstream_url" {
  type    = string
  default = null
}

resource "terraform_data" "service" {
  input = {
    label    = module.label.text
    network  = var.network_id
    database = { host = var.db_host, password_digest = nonsensitive(sha256(var.db_password)) }
    upstream = var.upstream_url
    replicas = var.replicas
    ports    = var.ports
    tags     = var.tags
  }
}

output "url" { value = "https://${module.label.text}.invalid/${terraform_data.service.id}" }
""",
}


def fill(template: str, **values: object) -> str:
    for name, value in values.items():
        template = template.replace(f"@{name}@", str(value))
    return template


def service(number: int) -> str:
    blocks, inputs = "", f"\n  ports = [{8000 + number}]\n"
    if number > 1:
        blocks += fill(NEEDS_UPSTREAM, upstream=f"service-{number // 2}")
        inputs += "\n  upstream_url = dependency.upstream.outputs.url\n"
    if number % 4 == 3:
        blocks += fill(COMES_AFTER, sibling=f"service-{number - 1}")
    return fill(UNIT, kind="service", blocks=blocks, inputs=inputs)


def files(environments: list[str], units: int) -> dict[str, str]:
    made = {".gitignore": ".state/\n.terragrunt-cache/\n", "root.hcl": ROOT, "modules/label/main.tf": LABEL}
    for kind in MODULES:
        made[f"modules/{kind}/main.tf"] = MODULE + MODULES[kind]
        made[f"_envcommon/{kind}.hcl"] = COMMON + ENVCOMMON[kind]
    bodies = {kind: fill(UNIT, kind=kind, blocks="", inputs="") for kind in ("network", "database")[:units]}
    bodies |= {f"service-{number}": service(number) for number in range(1, units - 1)}
    for number, name in enumerate(environments):
        values = {"region": number % 2, "number": number % 256, "replicas": 3 if name == "prod" else 1}
        made[f"live/{name}/env.hcl"] = fill(ENV, name=name, **values)
        made |= {f"live/{name}/{unit}/terragrunt.hcl": body for unit, body in bodies.items()}
    return made


def write(root: Path, environments: list[str], units: int) -> Path:
    for name, text in files(environments, units).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root
