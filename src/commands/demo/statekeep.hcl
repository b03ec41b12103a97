# So that a lock looks stuck at once.
long_lock = "1s"

issuer "ci" {
  url       = "https://git.example.com"
  audience  = "statekeep"
  keys_file = "keys.json"
}

grant "plan" {
  issuer = "ci"
  claims = { project_id = "17" }
  roles  = ["plan"]
  paths  = ["**"]
}

grant "deploy-staging" {
  issuer = "ci"
  claims = { project_id = "17", environment = "staging" }
  roles  = ["write"]
  paths  = ["staging/**"]
}

grant "deploy-prod" {
  issuer = "ci"
  claims = { project_id = "17", environment = "production" }
  roles  = ["apply"]
  paths  = ["prod/**"]
}

protect "prod/**" {
  token_approvers = true
}

backup {
  to = "backups"
}
