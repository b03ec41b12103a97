variable "name" {
  description = "The storage account's name, and its resource group's"
  type        = string
}

variable "location" {
  type = string
}

variable "key" {
  description = "A Key Vault key that serves only states: its URL and its resource id, both without a version"
  type        = object({ url = string, resource_id = string })
}

variable "runners" {
  description = "The runners' virtual network, and a subnet of it for the private endpoint"
  type        = object({ network_id = string, subnet_id = string })
}

variable "pipeline" {
  description = "The OIDC issuer and subject of the CI job that may use the states"
  type        = object({ issuer = string, subject = string })
}

variable "log_workspace_id" {
  description = "The Log Analytics workspace for the access log"
  type        = string
}

output "backend" {
  description = "Settings for a stack's backend block, beside its own key"
  value = {
    storage_account_name = azurerm_storage_account.states.name
    container_name       = azurerm_storage_container.states.name
    client_id            = azurerm_user_assigned_identity.pipeline.client_id
    tenant_id            = azurerm_user_assigned_identity.pipeline.tenant_id
    use_azuread_auth     = true
    use_oidc             = true
  }
}
