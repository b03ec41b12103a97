resource "terraform_data" "settings" {
  input = {
    ratio   = 0.1
    huge    = 18446744073709551615
    nothing = null
    nested  = [{ on = true }, { on = false }]
    text    = "line one\nline \"two\" é"
  }
}

resource "terraform_data" "keyed" {
  for_each = toset(["plain", "with.dot", "quote\"d", "$${not}", "tab\t"])
  input    = each.key
}

resource "terraform_data" "zones" {
  input = toset(["z", terraform_data.settings.id, "a"])
}

resource "terraform_data" "link" {
  input = "https://${terraform_data.settings.id}/"
}

resource "random_pet" "name" {
  keepers = { generation = 1 }
}

resource "terraform_data" "rolling" {
  triggers_replace = 1
  lifecycle {
    create_before_destroy = true
  }
}

resource "local_file" "note" {
  filename = "note.txt"
  content  = random_pet.name.id
}

data "local_file" "note" {
  filename   = "note.txt"
  depends_on = [local_file.note]
}

module "cell" {
  source   = "./cell"
  for_each = { east = 2, west = 1 }
  size     = each.value
}

output "region" {
  value = "north"
}

output "mixed" {
  value = { known = 7, later = random_pet.name.id }
}
