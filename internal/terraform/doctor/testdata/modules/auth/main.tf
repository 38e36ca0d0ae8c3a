# Stands in for terraform-google-modules/kubernetes-engine//modules/auth.
variable "cluster_name" {}
variable "location" { default = null }
variable "project_id" { default = null }

data "google_container_cluster" "this" {
  name     = var.cluster_name
  location = var.location
  project  = var.project_id
}

data "google_client_config" "this" {}

output "host" { value = "https://${data.google_container_cluster.this.endpoint}" }
output "token" { value = data.google_client_config.this.access_token }
