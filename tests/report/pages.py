"""A platform shaped like a large real one, and ways to look at a page."""

from tests.platforms import block

ACCOUNTS = ("shared", "apps-dev", "apps-prd", "data-science", "security")
SERVICES = 13
EDITED = "stack.shared_us-east-1_base-network"
DATABASE = "stack.apps-prd_us-east-1_service-12"

_NETWORK = """
locals {
  vpc_cidr_block = "172.18.0.0/20"
}
resource "terraform_data" "vpc" { input = local.vpc_cidr_block }
output "id" { value = terraform_data.vpc.output }
"""
_SERVICE = """
variable "network" {}
resource "%s" "main" { input = var.network }
output "id" { value = 1 }
"""


def stack_id(account, name):
    return f"stack.{account}_us-east-1_{name}"


def accounts(sandbox, tangled=False):
    """In each account, a `base-network` and the services that take its id. Shared's network is edited.

    The services of apps-prd take shared's network, and the last of them is a database. With `tangled`, all the
    networks wait for each other, and so do two services in each of two accounts.
    """
    files, blocks = {}, []

    def add(account, name, code, *arguments):
        path = f"{account}/us-east-1/{name}"
        files[f"{path}/main.tf"] = code
        label = stack_id(account, name).removeprefix("stack.")
        blocks.append(block("stack", label, f'path = "{path}"', *arguments))

    for account in ACCOUNTS:
        others = [other for other in ACCOUNTS if other != account and (tangled or other == "shared")]
        needs = ", ".join(stack_id(other, "base-network") for other in others)
        add(account, "base-network", _NETWORK, f"needs = [{needs}]")
        network = EDITED if account == "apps-prd" else stack_id(account, "base-network")
        for number in range(SERVICES):
            name = f"service-{number}"
            kind = "aws_db_instance" if stack_id(account, name) == DATABASE else "terraform_data"
            is_paired = tangled and account in ("apps-dev", "security") and number < 2
            partner = stack_id(account, f"service-{1 - number}") if is_paired else ""
            inputs = f"inputs = {{ network = {network}.outputs.id }}"
            add(account, name, _SERVICE % kind, inputs, f"needs = [{partner}]")
    sandbox.write({"tfgate.hcl": "".join(blocks), **files}).commit()
    sandbox.edit("shared/us-east-1/base-network/main.tf", "/20", "/19")
    return sandbox


def node(page, name):
    return page.locator(f'.node[data-id="{name}"]')


def ids(page, selector):
    return set(page.locator(selector).evaluate_all("found => found.map(element => element.dataset.id)"))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def section(page, title):
    return page.locator("#summary > details").filter(has=page.locator(f'> summary:text-matches("^{title}")'))
