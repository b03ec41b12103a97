# plan: -target=terraform_data.renamed
resource "terraform_data" "renamed" {
  input = "targeted"
}

resource "terraform_data" "left_out" {}

output "region" {
  value = terraform_data.renamed.input
}
