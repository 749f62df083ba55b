include "root" {
  path = find_in_parent_folders("root.hcl")
}

dependency "identity" {
  config_path = "../identity"
}

inputs = { revision = "r0", allowed_cidrs = dependency.identity.outputs.allowed_cidrs }
