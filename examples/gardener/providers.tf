variable "project" {
  type = string
}

variable "kubeconfig" {
  description = "Path of the kubeconfig for the garden"
  type        = string
}

resource "kubetoken_cluster" "this" {
  gardener = {
    shoot      = kubernetes_manifest.shoot.manifest.metadata.name
    project    = var.project
    kubeconfig = var.kubeconfig
  }
}

provider "kubetoken" {
  alias   = "this"
  cluster = kubetoken_cluster.this
  timeout = "20m" # the garden accepts a Shoot long before its cluster answers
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
