terraform {
  required_providers {
    google     = { source = "hashicorp/google" }
    helm       = { source = "hashicorp/helm", version = "~> 3.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
    kubetoken  = { source = "kubetoken/kubetoken" }
  }
}

variable "member" {
  description = "The identity that runs Terraform, such as serviceAccount:deploy@PROJECT.iam.gserviceaccount.com"
  type        = string
}

variable "labels" {
  type    = map(string)
  default = {}
}

# kubetoken finds its credentials as this provider does.
provider "google" {
  project = var.project
}

resource "google_container_cluster" "this" {
  name                = var.cluster
  location            = var.location
  resource_labels     = var.labels
  deletion_protection = false

  # GKE cannot create a cluster without a node pool, so the first pool is deleted at once.
  initial_node_count       = 1
  remove_default_node_pool = true
}

resource "google_container_node_pool" "apps" {
  # Unlike the name, the id is unknown in a plan that replaces the cluster, so this pool is replaced too.
  cluster            = google_container_cluster.this.id
  name               = "apps"
  initial_node_count = 1
}

# roles/container.clusterAdmin may create a cluster, but may not change the objects in it.
# `destroy` removes this binding, so leave the resource out if the member already has the role.
resource "google_project_iam_member" "developer" {
  project = var.project
  role    = "roles/container.developer"
  member  = var.member
}

module "app" {
  source     = "../app"
  cluster_id = kubetoken_cluster.this.cluster_endpoint
}
