variable "vpc_id" {
  type = string
}

resource "terraform_data" "server" {
  input = var.vpc_id
}
