# plan: -replace=random_password.kept
resource "terraform_data" "renamed" {
  input = "updated"
}

resource "terraform_data" "rolling" {
  triggers_replace = 4
}

output "region" {
  value = terraform_data.rolling.id
}
