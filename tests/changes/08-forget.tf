# modern
removed {
  from = terraform_data.renamed
  lifecycle {
    destroy = false
  }
}

ephemeral "random_password" "passing" {
  length = 12
}

resource "terraform_data" "user" {
  provisioner "local-exec" {
    command     = "true"
    environment = { PASSWORD = ephemeral.random_password.passing.result }
  }
}
