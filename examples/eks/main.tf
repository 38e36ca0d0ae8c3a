terraform {
  required_providers {
    aws        = { source = "hashicorp/aws" }
    helm       = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
    kubetoken  = { source = "kubetoken/kubetoken" }
  }
}

variable "cluster_role_arn" {
  type = string
}

variable "node_role_arn" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

variable "tags" {
  type    = map(string)
  default = {}
}

provider "aws" {
  region = var.region

  dynamic "assume_role" {
    for_each = compact([var.role_arn])
    content {
      role_arn = assume_role.value
    }
  }
}

resource "aws_eks_cluster" "this" {
  name     = var.cluster
  role_arn = var.cluster_role_arn
  tags     = var.tags

  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = false
  }

  vpc_config {
    subnet_ids = var.subnet_ids
  }
}

# The resources below take the cluster's id, not its name. The two are equal, but only the id is unknown in a plan
# that replaces the cluster, so only the id makes Terraform replace these resources too.
resource "aws_eks_node_group" "apps" {
  cluster_name    = aws_eks_cluster.this.id
  node_group_name = "apps"
  node_role_arn   = var.node_role_arn
  subnet_ids      = var.subnet_ids

  scaling_config {
    desired_size = 2
    min_size     = 1
    max_size     = 3
  }
}

data "aws_caller_identity" "current" {}

# An access entry names the role, not a session of the role.
data "aws_iam_session_context" "current" {
  arn = data.aws_caller_identity.current.arn
}

resource "aws_eks_access_entry" "admin" {
  cluster_name  = aws_eks_cluster.this.id
  principal_arn = data.aws_iam_session_context.current.issuer_arn
}

resource "aws_eks_access_policy_association" "admin" {
  cluster_name  = aws_eks_cluster.this.id
  principal_arn = aws_eks_access_entry.admin.principal_arn
  policy_arn    = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"

  access_scope {
    type = "cluster"
  }
}

module "app" {
  source     = "../app"
  cluster_id = kubetoken_cluster.this.cluster_endpoint
}
