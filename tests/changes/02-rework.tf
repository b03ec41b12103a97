resource "terraform_data" "options" {
  input = { ratio = 0.25 }
}

moved {
  from = terraform_data.settings
  to   = terraform_data.options
}

resource "terraform_data" "keyed" {
  for_each   = toset(["plain", "quote\"d", "new"])
  input      = each.key
  depends_on = [terraform_data.options]
}

resource "random_pet" "name" {
  keepers = { generation = 2 }
}

resource "terraform_data" "rolling" {
  triggers_replace = 2
  lifecycle {
    create_before_destroy = true
  }
}

resource "local_file" "note" {
  filename = "note.txt"
  content  = random_pet.name.id
}

resource "random_integer" "adopted" {
  min = 1
  max = 90
}

import {
  to = random_integer.adopted
  id = "42,1,90"
}

module "cell" {
  source   = "./cell"
  for_each = { east = 1, south = 1 }
  size     = each.value
}

moved {
  from = module.cell["west"]
  to   = module.cell["south"]
}

check "note" {
  data "local_file" "checked" {
    filename = local_file.note.filename
  }
  assert {
    condition     = data.local_file.checked.content != ""
    error_message = "The note is empty."
  }
}

output "region" {
  value     = "south"
  sensitive = true
}
