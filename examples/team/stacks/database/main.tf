terraform {
  backend "http" {}
}

variable "environment" {
  type = string
}

variable "statekeep_url" {
  type = string
}

data "terraform_remote_state" "network" {
  backend = "http"
  config  = { address = "${var.statekeep_url}/outputs/${var.environment}/network" }
}

resource "terraform_data" "replica" {
  count = 2
  input = { vpc = data.terraform_remote_state.network.outputs.vpc_id, size = "small" }
}

output "host" {
  value = "${terraform_data.replica[0].id}.internal"
}
