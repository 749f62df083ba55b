env      = "staging"
revision = "r0"
