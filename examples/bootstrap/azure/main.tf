# A private storage account for other stacks' states. Keep this stack's own state elsewhere: see ../README.md.

terraform {
  required_version = ">= 1.5"

  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "~> 4.40" }
  }
}

provider "azurerm" {
  storage_use_azuread = true

  features {
    # The machine that runs this stack is outside the private network.
    storage {
      data_plane_available = false
    }
  }
}

resource "azurerm_resource_group" "states" {
  name     = var.name
  location = var.location
}

resource "azurerm_user_assigned_identity" "storage" {
  name                = "${var.name}-storage"
  resource_group_name = azurerm_resource_group.states.name
  location            = var.location
}

resource "azurerm_role_assignment" "key" {
  scope                = var.key.resource_id
  role_definition_name = "Key Vault Crypto Service Encryption User"
  principal_id         = azurerm_user_assigned_identity.storage.principal_id
}

resource "azurerm_storage_account" "states" {
  name                     = var.name
  resource_group_name      = azurerm_resource_group.states.name
  location                 = var.location
  account_tier             = "Standard"
  account_replication_type = "GZRS"
  depends_on               = [azurerm_role_assignment.key]

  shared_access_key_enabled       = false
  default_to_oauth_authentication = true
  public_network_access_enabled   = false
  allow_nested_items_to_be_public = false
  https_traffic_only_enabled      = true
  min_tls_version                 = "TLS1_2"

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.storage.id]
  }

  customer_managed_key {
    key_vault_key_id          = var.key.url
    user_assigned_identity_id = azurerm_user_assigned_identity.storage.id
  }

  blob_properties {
    versioning_enabled = true

    delete_retention_policy {
      days = 90
    }

    container_delete_retention_policy {
      days = 90
    }
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "azurerm_storage_container" "states" {
  name               = "states"
  storage_account_id = azurerm_storage_account.states.id
}

resource "azurerm_management_lock" "states" {
  name       = "keep"
  scope      = azurerm_storage_account.states.id
  lock_level = "CanNotDelete"
}

resource "azurerm_monitor_diagnostic_setting" "states" {
  name                       = "access"
  target_resource_id         = "${azurerm_storage_account.states.id}/blobServices/default"
  log_analytics_workspace_id = var.log_workspace_id

  enabled_log {
    category_group = "allLogs"
  }
}
