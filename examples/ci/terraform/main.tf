terraform {
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}

variable "cluster_host" {
  description = "The API server's URL"
  type        = string
}

variable "cluster_ca_certificate" {
  description = "The cluster's CA in base64, as a kubeconfig holds it"
  type        = string
}

provider "kubernetes" {
  host                   = var.cluster_host
  cluster_ca_certificate = base64decode(var.cluster_ca_certificate)
  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "kubetoken"
    args        = ["aks"]
  }
}

resource "kubernetes_config_map_v1" "hello" {
  metadata {
    generate_name = "hello-"
  }
  data = { from = "a pipeline" }
}

output "config_map" {
  value = kubernetes_config_map_v1.hello.metadata[0].name
}
