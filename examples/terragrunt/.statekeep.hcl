root "live/network" {
  path = "prod/network"
}

root "live/app" {
  path       = "prod/app"
  depends_on = ["live/network"]
}
