terraform {
  required_providers {
    azurerm    = { source = "hashicorp/azurerm", version = "~> 4.0" }
    helm       = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
    kubetoken  = { source = "kubetoken/kubetoken" }
  }
}

variable "location" {
  type = string
}

variable "tags" {
  type    = map(string)
  default = {}
}

# kubetoken logs in with the same ARM_* variables as this provider.
provider "azurerm" {
  subscription_id = var.subscription
  features {}
}

data "azurerm_client_config" "current" {}

resource "azurerm_kubernetes_cluster" "this" {
  name                   = var.cluster
  resource_group_name    = var.resource_group
  location               = var.location
  dns_prefix             = var.cluster
  local_account_disabled = true
  tags                   = var.tags

  azure_active_directory_role_based_access_control {
    tenant_id          = data.azurerm_client_config.current.tenant_id
    azure_rbac_enabled = true
  }

  default_node_pool {
    name       = "system"
    node_count = 1
    vm_size    = "Standard_D2s_v5"

    upgrade_settings {
      max_surge = "10%"
    }
  }

  identity {
    type = "SystemAssigned"
  }
}

resource "azurerm_kubernetes_cluster_node_pool" "apps" {
  kubernetes_cluster_id = azurerm_kubernetes_cluster.this.id
  name                  = "apps"
  node_count            = 2
  vm_size               = "Standard_D2s_v5"

  upgrade_settings {
    max_surge = "10%"
  }
}

resource "azurerm_role_assignment" "admin" {
  scope                = azurerm_kubernetes_cluster.this.id
  role_definition_name = "Azure Kubernetes Service RBAC Cluster Admin"
  principal_id         = data.azurerm_client_config.current.object_id
}

module "app" {
  source     = "../app"
  cluster_id = kubetoken_cluster.this.cluster_endpoint
}
