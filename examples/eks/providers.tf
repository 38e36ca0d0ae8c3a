variable "cluster" {
  type    = string
  default = "prod"
}

variable "region" {
  type = string
}

variable "role_arn" {
  description = "A role to assume, or empty for none"
  type        = string
  default     = ""
}

resource "kubetoken_cluster" "this" {
  eks = {
    cluster  = aws_eks_cluster.this.name
    region   = var.region
    role_arn = [var.role_arn] # kubetoken cannot see the aws provider's assume_role, so repeat it
  }
  cluster_endpoint = aws_eks_cluster.this.endpoint

  # These are created before the cluster's contents, and destroyed after them.
  depends_on = [aws_eks_node_group.apps, aws_eks_access_policy_association.admin]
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
