terraform {
  required_providers {
    digitalocean = { source = "digitalocean/digitalocean" }
    helm         = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes   = { source = "hashicorp/kubernetes", version = "~> 3.0" }
    kubetoken    = { source = "kubetoken/kubetoken" }
  }
}

variable "region" {
  type = string
}

variable "kubernetes_version" {
  description = "A slug from `doctl kubernetes options versions`"
  type        = string
}

resource "digitalocean_kubernetes_cluster" "this" {
  name    = "prod"
  region  = var.region
  version = var.kubernetes_version

  node_pool {
    name       = "default"
    size       = "s-2vcpu-2gb"
    node_count = 1
  }
}

resource "digitalocean_kubernetes_node_pool" "apps" {
  cluster_id = digitalocean_kubernetes_cluster.this.id
  name       = "apps"
  size       = "s-2vcpu-2gb"
  node_count = 2
}

module "app" {
  source     = "../app"
  cluster_id = kubetoken_cluster.this.cluster_id
}
