variable "name" {
  description = "The bucket's name"
  type        = string
}

variable "pipeline_roles" {
  description = "The ARNs of the roles that may use the key. Give each its own prefix of the bucket in IAM"
  type        = list(string)
}

variable "emergency_role" {
  description = "The ARN of the one role that may delete versions, and read from any network"
  type        = string
}

variable "vpc_endpoints" {
  description = "The ids of the S3 endpoints through which the runners come"
  type        = list(string)
}

output "backend" {
  description = "Settings for a stack's backend block, beside its own key and the region"
  value = {
    bucket       = aws_s3_bucket.states.id
    encrypt      = true
    kms_key_id   = aws_kms_key.states.arn
    use_lockfile = true
  }
}

output "key_arn" {
  value = aws_kms_key.states.arn
}
