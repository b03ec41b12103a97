resource "terraform_data" "bystander" {
  input = { tier = "web", ports = [80, 443] }
}

resource "random_password" "kept" {
  length = 20
}

resource "terraform_data" "holder" {
  input = random_password.kept.result
}

output "bystander" {
  value = terraform_data.bystander.id
}

output "kept_password" {
  value     = random_password.kept.result
  sensitive = true
}
