settings {
  exclude = ["live"]
}

stack "network" {
  path           = "stacks/network"
  backend_config = ["env/staging.tfbackend"]
  var_files      = ["env/staging.tfvars"]
}

stack "queue" {
  path           = "stacks/queue"
  backend_config = ["env/staging.tfbackend"]
  var_files      = ["env/staging.tfvars"]
}

stack "data" {
  path           = "stacks/data"
  backend_config = ["env/staging.tfbackend"]
  var_files      = ["env/staging.tfvars"]
  needs          = [stack.network]
  protect        = ["aws_dynamodb_table.*", "aws_kms_key.*"]
}

stack "identity" {
  path           = "stacks/identity"
  backend_config = ["env/staging.tfbackend"]
  var_files      = ["env/staging.tfvars"]
  needs          = [stack.data]
}

stack "app" {
  path           = "stacks/app"
  backend_config = ["env/staging.tfbackend"]
  var_files      = ["env/staging.tfvars"]
  inputs         = { allowed_cidrs = stack.identity.outputs.allowed_cidrs }
  needs          = [stack.network, stack.data]
}
