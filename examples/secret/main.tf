terraform {
  required_providers {
    helm       = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
  }
}

# Another tool makes the cluster and its Secret. The module waits until both exist.
module "app" {
  source         = "../app"
  cluster_id     = var.name
  kubetoken_args = local.kubetoken_args
}
