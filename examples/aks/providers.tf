# Run `kubetoken broker init` once for each HOME, before the first plan.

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

locals {
  kubetoken_args = ["aks", "--cluster", var.cluster, "--resource-group", var.resource_group, "--subscription", var.subscription]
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
