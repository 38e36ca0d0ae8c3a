# An EKS cluster without a public endpoint. bastion.tf has the way in.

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

variable "subnet_ids" {
  description = "Private subnets, with a NAT gateway or with VPC endpoints for ssm and ssmmessages"
  type        = list(string)
}

provider "aws" {
  region = var.region
}

resource "aws_eks_cluster" "this" {
  name     = var.cluster
  role_arn = var.cluster_role_arn

  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = true
  }

  vpc_config {
    subnet_ids              = var.subnet_ids
    endpoint_private_access = true
    endpoint_public_access  = false
  }
}

module "app" {
  source     = "../app"
  cluster_id = kubetoken_cluster.this.cluster_endpoint
}
