# Azure policies, assigned on a management group, so that the subscription's owners cannot lift them.

terraform {
  required_version = ">= 1.5"

  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "~> 4.40" }
  }
}

provider "azurerm" {
  features {}
}

variable "management_group_id" {
  type = string
}

variable "account_id" {
  description = "The storage account's resource id"
  type        = string
}

locals {
  accounts = "Microsoft.Storage/storageAccounts"

  required = {
    states-account = {
      type = local.accounts
      id   = var.account_id
      fields = {
        allowSharedKeyAccess     = "false"
        allowBlobPublicAccess    = "false"
        supportsHttpsTrafficOnly = "true"
        publicNetworkAccess      = "Disabled"
        "encryption.keySource"   = "Microsoft.Keyvault"
      }
    }
    states-history = {
      type = "${local.accounts}/blobServices"
      id   = "${var.account_id}/blobServices/default"
      fields = {
        isVersioningEnabled                      = "true"
        "deleteRetentionPolicy.enabled"          = "true"
        "containerDeleteRetentionPolicy.enabled" = "true"
      }
    }
  }
}

resource "azurerm_policy_definition" "keep" {
  for_each = local.required

  name                = each.key
  display_name        = "Keep ${each.key} as bootstrapped"
  policy_type         = "Custom"
  mode                = "All"
  management_group_id = var.management_group_id

  policy_rule = jsonencode({
    if = {
      allOf = [
        { field = "type", equals = each.value.type },
        { field = "id", equals = each.value.id },
        { anyOf = [for name, value in each.value.fields : { field = "${each.value.type}/${name}", notEquals = value }] },
      ]
    }
    then = { effect = "deny" }
  })
}

resource "azurerm_management_group_policy_assignment" "keep" {
  for_each = azurerm_policy_definition.keep

  name                 = each.key
  management_group_id  = var.management_group_id
  policy_definition_id = each.value.id
}
