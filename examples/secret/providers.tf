# Run `kubetoken broker init` once for each HOME, before the first plan.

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

locals {
  kubetoken_args = ["secret", "--name", var.name, "--namespace", var.namespace, "--kubeconfig", var.kubeconfig]
}

provider "kubernetes" {
  host                   = "https://127.0.0.1:17443/clusters/prod"
  cluster_ca_certificate = file(pathexpand("~/.kube/kubetoken/ca.crt"))

  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "kubetoken"
    args        = concat(local.kubetoken_args, ["--broker"])
  }
}

provider "helm" {
  kubernetes = {
    host                   = "https://127.0.0.1:17443/clusters/prod"
    cluster_ca_certificate = file(pathexpand("~/.kube/kubetoken/ca.crt"))

    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = "kubetoken"
      args        = concat(local.kubetoken_args, ["--broker"])
    }
  }
}
