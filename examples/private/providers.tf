variable "cluster" {
  type    = string
  default = "prod"
}

variable "region" {
  type = string
}

resource "kubetoken_cluster" "this" {
  eks              = { cluster = aws_eks_cluster.this.name, region = var.region }
  cluster_endpoint = aws_eks_cluster.this.endpoint
  cluster_proxy    = "ssm://${aws_instance.bastion.id}"

  # The rule is created before the cluster's contents, and destroyed after them. So is the bastion.
  depends_on = [aws_vpc_security_group_ingress_rule.from_bastion]
}

provider "kubetoken" {
  alias   = "this"
  cluster = kubetoken_cluster.this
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
