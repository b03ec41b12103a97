resource "azurerm_private_dns_zone" "blob" {
  name                = "privatelink.blob.core.windows.net"
  resource_group_name = azurerm_resource_group.states.name
}

# Without this link the runners resolve the account to its public address, and get a 403.
resource "azurerm_private_dns_zone_virtual_network_link" "runners" {
  name                  = "runners"
  resource_group_name   = azurerm_resource_group.states.name
  private_dns_zone_name = azurerm_private_dns_zone.blob.name
  virtual_network_id    = var.runners.network_id
}

resource "azurerm_private_endpoint" "blob" {
  name                = "${var.name}-blob"
  resource_group_name = azurerm_resource_group.states.name
  location            = var.location
  subnet_id           = var.runners.subnet_id

  private_service_connection {
    name                           = "blob"
    private_connection_resource_id = azurerm_storage_account.states.id
    subresource_names              = ["blob"]
    is_manual_connection           = false
  }

  private_dns_zone_group {
    name                 = "blob"
    private_dns_zone_ids = [azurerm_private_dns_zone.blob.id]
  }
}

resource "azurerm_user_assigned_identity" "pipeline" {
  name                = "${var.name}-pipeline"
  resource_group_name = azurerm_resource_group.states.name
  location            = var.location
}

resource "azurerm_federated_identity_credential" "pipeline" {
  name                      = "pipeline"
  user_assigned_identity_id = azurerm_user_assigned_identity.pipeline.id
  audience                  = ["api://AzureADTokenExchange"]
  issuer                    = var.pipeline.issuer
  subject                   = var.pipeline.subject
}

resource "azurerm_role_assignment" "pipeline" {
  scope                = azurerm_storage_container.states.id
  role_definition_name = "Storage Blob Data Contributor"
  principal_id         = azurerm_user_assigned_identity.pipeline.principal_id
}
