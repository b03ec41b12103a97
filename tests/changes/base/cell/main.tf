variable "size" {}

resource "terraform_data" "node" {
  count = var.size
  input = "node-${count.index}"
}

data "local_file" "own_source" {
  filename = "${path.module}/main.tf"
}
