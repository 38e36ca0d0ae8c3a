variable "name" {
  type    = string
  default = "prod-kubeconfig"
}

variable "namespace" {
  type = string
}

variable "kubeconfig" {
  description = "Path of the kubeconfig for the management cluster"
  type        = string
}

resource "kubetoken_cluster" "this" {
  secret = {
    name       = var.name
    namespace  = var.namespace
    kubeconfig = var.kubeconfig
  }
}

provider "kubetoken" {
  alias   = "this"
  cluster = kubetoken_cluster.this
  timeout = "20m" # the Secret appears some time after the cluster is requested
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
