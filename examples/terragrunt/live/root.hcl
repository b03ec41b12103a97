generate "backend" {
  path      = "backend.tf"
  if_exists = "overwrite"
  contents  = "terraform {\n  backend \"http\" {}\n}\n"
}

locals {
  address = "${get_env("STATEKEEP_URL")}/state/prod/${path_relative_to_include()}"
}

terraform {
  extra_arguments "statekeep" {
    commands = ["init", "plan", "apply", "destroy", "refresh", "import", "output", "show", "state"]
    env_vars = {
      TF_HTTP_ADDRESS        = local.address
      TF_HTTP_LOCK_ADDRESS   = local.address
      TF_HTTP_UNLOCK_ADDRESS = local.address
    }
  }
}
