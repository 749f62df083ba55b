variable "revision" { type = string }

data "terraform_remote_state" "data" {
  backend = "s3"
  config = {
    bucket                      = "acme-tfstate"
    key                         = "${var.env}/data.tfstate"
    region                      = "us-east-1"
    use_path_style              = true
    skip_credentials_validation = true
    skip_metadata_api_check     = true
    skip_requesting_account_id  = true
  }
}

resource "aws_iam_role" "app" {
  tags = { Revision = var.revision, Code = "r0" }
  name = "${var.env}-app"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ecs-tasks.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "app" {
  name = "orders"
  role = aws_iam_role.app.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = ["dynamodb:GetItem"]
      Resource  = data.terraform_remote_state.data.outputs.table_arn
      Condition = { IpAddress = { "aws:VpcSourceIp" = data.terraform_remote_state.data.outputs.db_cidrs } }
    }]
  })
}

output "role_arn" { value = aws_iam_role.app.arn }
output "allowed_cidrs" { value = data.terraform_remote_state.data.outputs.db_cidrs }
