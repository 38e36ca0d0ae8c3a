terraform {
  required_providers {
    helm       = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
    kubetoken  = { source = "kubetoken/kubetoken" }
  }
}

# Another tool creates the cluster and its Secret. The connection waits until both exist.
module "app" {
  source     = "../app"
  cluster_id = var.name
}
