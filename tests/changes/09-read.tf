data "local_file" "source" {
  filename = "kept.tf"
}

output "region" {
  value = data.local_file.source.id
}
