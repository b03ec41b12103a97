# The server's side of .github/workflows/infrastructure.yml. Put in your own repository's id.

issuer "github" {
  url      = "https://token.actions.githubusercontent.com"
  audience = "statekeep"
}

grant "plan" {
  issuer = "github"
  claims = { repository_id = "4711", event_name = "pull_request" }
  roles  = ["plan"]
  paths  = ["staging/**", "prod/**"]
}

grant "approve" {
  issuer    = "github"
  claims    = { repository_id = "4711", event_name = "pull_request", environment = "plan-approval" }
  roles     = ["approve"]
  paths     = ["staging/**", "prod/**"]
  delegated = true
}

# With `plan`, it can plan again what has gone stale.
grant "apply" {
  issuer = "github"
  claims = { repository_id = "4711", event_name = "push", ref = "refs/heads/main", environment = "production" }
  roles  = ["apply", "plan"]
  paths  = ["staging/**", "prod/**"]
}

grant "drift" {
  issuer = "github"
  claims = { repository_id = "4711", event_name = "schedule", ref = "refs/heads/main" }
  roles  = ["plan"]
  paths  = ["staging/**", "prod/**"]
}

protect "staging/**" {}

protect "prod/**" {}
