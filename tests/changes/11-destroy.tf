# plan: -destroy
data "local_file" "source" {
  filename = "kept.tf"
}
