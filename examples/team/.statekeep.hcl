root "stacks/network" {
  environment "staging" {
    path      = "staging/network"
    var_files = ["../../environments/staging.tfvars"]
  }

  environment "prod" {
    path      = "prod/network"
    var_files = ["../../environments/prod.tfvars"]
  }
}

root "stacks/database" {
  depends_on = ["stacks/network"]

  environment "staging" {
    path      = "staging/database"
    var_files = ["../../environments/staging.tfvars"]
  }

  environment "prod" {
    path      = "prod/database"
    var_files = ["../../environments/prod.tfvars"]
  }
}

root "stacks/app" {
  depends_on = ["stacks/network", "stacks/database"]
  attach     = ["build/*.zip"]

  environment "staging" {
    path      = "staging/app"
    var_files = ["../../environments/staging.tfvars"]
  }

  environment "prod" {
    path      = "prod/app"
    var_files = ["../../environments/prod.tfvars"]
  }
}
