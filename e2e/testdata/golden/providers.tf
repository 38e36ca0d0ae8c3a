provider "kubernetes" {
  host                   = "https://127.0.0.1:17443/clusters/prod"
  cluster_ca_certificate = file(pathexpand("~/.kube/kubetoken/ca.crt"))
  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "kubetoken"
    args        = ["eks", "--cluster", "prod", "--account", "111122223333", "--region", "eu-north-1", "--profile", "ops", "--broker"]
  }
}

provider "helm" {
  kubernetes = {
    host                   = "https://127.0.0.1:17443/clusters/prod"
    cluster_ca_certificate = file(pathexpand("~/.kube/kubetoken/ca.crt"))
    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = "kubetoken"
      args        = ["eks", "--cluster", "prod", "--account", "111122223333", "--region", "eu-north-1", "--profile", "ops", "--broker"]
    }
  }
}
