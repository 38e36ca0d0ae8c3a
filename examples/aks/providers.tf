variable "cluster" {
  type    = string
  default = "prod"
}

variable "resource_group" {
  type = string
}

variable "subscription" {
  type = string
}

variable "access_timeout" {
  description = "How long to wait for access. A new Azure role assignment can take five minutes to work"
  type        = string
  default     = "6m"
}

resource "kubetoken_cluster" "this" {
  aks = {
    cluster        = azurerm_kubernetes_cluster.this.name
    resource_group = var.resource_group
    subscription   = var.subscription
  }
  cluster_endpoint = azurerm_kubernetes_cluster.this.fqdn

  # These are created before the cluster's contents, and destroyed after them.
  depends_on = [azurerm_kubernetes_cluster_node_pool.apps, azurerm_role_assignment.admin]
}

provider "kubetoken" {
  alias   = "this"
  cluster = kubetoken_cluster.this
  timeout = var.access_timeout
}

ephemeral "kubetoken_connection" "this" {
  provider = kubetoken.this
}

provider "kubernetes" {
  host                   = ephemeral.kubetoken_connection.this.host
  cluster_ca_certificate = ephemeral.kubetoken_connection.this.cluster_ca_certificate
  token                  = ephemeral.kubetoken_connection.this.token
}

provider "helm" {
  kubernetes = ephemeral.kubetoken_connection.this
}
