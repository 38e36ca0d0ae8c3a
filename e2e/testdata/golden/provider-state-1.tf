resource "kubetoken_cluster" "eks" {
  cluster_id = "1"
  eks = {
    cluster              = "prod"
    region               = "eu-west-1"
    role_arn             = ["arn:aws:iam::111122223333:role/a"]
    forward_session_name = true
  }
}

resource "kubetoken_cluster" "aks" {
  cluster_id = "2"
  aks        = { cluster = "prod", resource_group = "shop" }
}

resource "kubetoken_cluster" "host" {
  cluster_id = "3"
  host       = "https://prod.example"
  token      = "not-a-real-token"
}
