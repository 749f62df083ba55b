variable "revision" { type = string }

variable "cidr" { type = string }

resource "aws_vpc" "main" {
  cidr_block = var.cidr
  tags       = { Name = "${var.env}-main" }
}

resource "aws_subnet" "private" {
  for_each          = { a = 0, b = 1 }
  vpc_id            = aws_vpc.main.id
  cidr_block        = cidrsubnet(var.cidr, 8, each.value)
  availability_zone = "us-east-1${each.key}"
  tags              = { Name = "${var.env}-private-${each.key}", Revision = var.revision, Code = "r0" }
}

output "vpc_id" { value = aws_vpc.main.id }
output "subnet_ids" { value = [for s in aws_subnet.private : s.id] }
output "subnet_cidrs" { value = [for s in aws_subnet.private : s.cidr_block] }
