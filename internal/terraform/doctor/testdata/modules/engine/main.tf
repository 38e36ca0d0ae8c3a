# Stands in for terraform-google-modules/kubernetes-engine: it declares a kubernetes resource, even if it needs none.
variable "name" {}
variable "region" {}
variable "project_id" {}
variable "regional" { default = true }
variable "zones" { default = [] }
variable "deploy_using_private_endpoint" { default = false }

resource "google_container_cluster" "this" {
  name     = var.name
  location = var.regional ? var.region : var.zones[0]
  project  = var.project_id
}

resource "kubernetes_config_map_v1" "dns" {
  count      = 0
  depends_on = [google_container_cluster.this]
  metadata { name = "dns" }
}

output "name" { value = basename(google_container_cluster.this.id) }
output "endpoint" { value = google_container_cluster.this.endpoint }
