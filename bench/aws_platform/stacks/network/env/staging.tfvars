env      = "staging"
cidr     = "10.10.0.0/16"
revision = "r0"
