variable "revision" { type = string }

# An output of identity.
variable "allowed_cidrs" { type = list(string) }

# Lookup by tag, by name, and by parameter store.
data "aws_vpc" "main" {
  tags = { Name = "${var.env}-main" }
}
data "aws_iam_role" "app" {
  name = "${var.env}-app"
}
data "aws_ssm_parameter" "table_name" {
  name = "/${var.env}/data/table_name"
}

resource "aws_security_group" "app" {
  tags   = { Revision = var.revision, Code = "r0" }
  name   = "${var.env}-app"
  vpc_id = data.aws_vpc.main.id
  ingress {
    from_port   = 443
    to_port     = 443
    protocol    = "tcp"
    cidr_blocks = var.allowed_cidrs
  }
}

resource "aws_ssm_parameter" "config" {
  name = "/${var.env}/app/config"
  type = "String"
  insecure_value = jsonencode({
    table   = data.aws_ssm_parameter.table_name.insecure_value
    role    = data.aws_iam_role.app.arn
    workers = 2
  })
}

output "config_parameter" { value = aws_ssm_parameter.config.name }
