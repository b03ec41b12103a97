terraform {
  backend "http" {}
}

variable "environment" {
  type = string
}

resource "terraform_data" "vpc" {
  triggers_replace = "10.0.0.0/16"
  input            = { name = var.environment, owner = "platform" }
}

output "vpc_id" {
  value = terraform_data.vpc.id
}

output "owner" {
  value = terraform_data.vpc.input.owner
}
