include "root" {
  path = find_in_parent_folders("root.hcl")
}

inputs = { revision = "r0", cidr = "10.10.0.0/16" }
