# fails
resource "terraform_data" "renamed" {
  input = "updated"
}

resource "terraform_data" "rolling" {
  triggers_replace = 4
  lifecycle {
    create_before_destroy = true
  }
  provisioner "local-exec" {
    command = "exit 1"
  }
}

resource "terraform_data" "never" {
  input = terraform_data.rolling.id
}

output "never" {
  value = terraform_data.never.id
}

output "region" {
  value     = "hidden"
  sensitive = true
}
