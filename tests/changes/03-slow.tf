# remove: note.txt
# Clients save in mid-apply at most every 20 seconds.
resource "terraform_data" "renamed" {
  input = { ratio = 0.25 }
}

moved {
  from = terraform_data.options
  to   = terraform_data.renamed
}

resource "terraform_data" "rolling" {
  triggers_replace = 3
  lifecycle {
    create_before_destroy = true
  }
  provisioner "local-exec" {
    command = "sleep 21"
  }
}

resource "local_file" "note" {
  filename = "note.txt"
  content  = terraform_data.rolling.id
}

output "region" {
  value = "west"
}
