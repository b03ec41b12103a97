# remove: note.txt
# plan: -refresh-only
resource "terraform_data" "renamed" {}
resource "terraform_data" "rolling" {}

resource "local_file" "note" {
  filename = "note.txt"
  content  = "gone"
}

output "region" {
  value = "west"
}
