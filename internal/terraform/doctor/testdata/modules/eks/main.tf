# Stands in for terraform-aws-modules/eks: its endpoint does not wait for its nodes.
variable "create" { default = true }
variable "name" { default = "" }
variable "cluster_name" { default = "" }

resource "aws_eks_cluster" "this" {
  count = var.create ? 1 : 0
  name  = "${var.name}${var.cluster_name}"
}

resource "aws_eks_node_group" "this" {
  count        = var.create ? 1 : 0
  cluster_name = aws_eks_cluster.this[0].name
}

output "cluster_id" { value = "" }
output "cluster_name" { value = try(aws_eks_cluster.this[0].name, "") }
output "cluster_endpoint" { value = try(aws_eks_cluster.this[0].endpoint, null) }
output "cluster_certificate_authority_data" { value = try(aws_eks_cluster.this[0].certificate_authority[0].data, null) }
