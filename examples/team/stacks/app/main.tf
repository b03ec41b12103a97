terraform {
  backend "http" {}
}

variable "environment" {
  type = string
}

variable "statekeep_url" {
  type = string
}

variable "deploy_token" {
  type      = string
  ephemeral = true
}

data "terraform_remote_state" "upstream" {
  for_each = toset(["network", "database"])
  backend  = "http"
  config   = { address = "${var.statekeep_url}/outputs/${var.environment}/${each.key}" }
}

data "archive_file" "code" {
  type        = "zip"
  source_dir  = "src"
  output_path = "build/app.zip"
}

module "service" {
  source  = "../../modules/service"
  archive = data.archive_file.code.output_path
  token   = var.deploy_token
  settings = {
    code     = data.archive_file.code.output_sha256
    vpc      = data.terraform_remote_state.upstream["network"].outputs.vpc_id
    database = data.terraform_remote_state.upstream["database"].outputs.host
  }
}
