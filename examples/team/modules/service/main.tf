variable "archive" {
  type = string
}

variable "settings" {
  type = map(string)
}

variable "token" {
  type      = string
  ephemeral = true
}

resource "terraform_data" "release" {
  triggers_replace = var.settings

  provisioner "local-exec" {
    command     = "sh ${path.module}/deploy.sh"
    environment = { ARCHIVE = var.archive, SHA256 = var.settings.code, TOKEN = var.token }
  }
}
