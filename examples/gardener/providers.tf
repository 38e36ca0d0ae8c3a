# Run `kubetoken broker init` once for each HOME, before the first plan.

variable "shoot" {
  type    = string
  default = "prod"
}

variable "project" {
  type = string
}

variable "kubeconfig" {
  description = "Path of the kubeconfig for the garden"
  type        = string
}

locals {
  kubetoken_args = ["gardener", "--shoot", var.shoot, "--project", var.project, "--kubeconfig", var.kubeconfig]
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
