# A service control policy, applied in the organisation's management account, so that the state account cannot lift it.

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

variable "account_id" {
  type = string
}

variable "bucket_arn" {
  type = string
}

variable "key_arn" {
  type = string
}

variable "emergency_role" {
  type = string
}

resource "aws_organizations_policy" "states" {
  name = "keep-terraform-states"

  content = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect = "Deny"
      Action = [
        "s3:DeleteBucket", "s3:DeleteBucketPolicy", "s3:DeleteObjectVersion", "s3:PutBucketAcl", "s3:PutBucketLogging",
        "s3:PutBucketPolicy", "s3:PutBucketPublicAccessBlock", "s3:PutBucketVersioning", "s3:PutEncryptionConfiguration",
        "s3:PutLifecycleConfiguration", "s3:PutReplicationConfiguration",
        "kms:CreateGrant", "kms:DisableKey", "kms:DisableKeyRotation", "kms:PutKeyPolicy", "kms:ScheduleKeyDeletion",
      ]
      Resource  = [var.bucket_arn, "${var.bucket_arn}/*", "${var.bucket_arn}-logs", var.key_arn]
      Condition = { ArnNotLike = { "aws:PrincipalArn" = var.emergency_role } }
    }]
  })
}

resource "aws_organizations_policy_attachment" "states" {
  policy_id = aws_organizations_policy.states.id
  target_id = var.account_id
}
