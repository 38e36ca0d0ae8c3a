variable "cluster" {
  type    = string
  default = "prod"
}

variable "location" {
  type = string
}

variable "project" {
  type = string
}

variable "access_timeout" {
  description = "How long to wait for access. A new IAM binding can take several minutes to work"
  type        = string
  default     = "8m"
}

resource "kubetoken_cluster" "this" {
  gke = {
    cluster  = google_container_cluster.this.name
    location = var.location
    project  = var.project
  }
  cluster_endpoint = google_container_cluster.this.endpoint

  # These are created before the cluster's contents, and destroyed after them.
  depends_on = [google_container_node_pool.apps, google_project_iam_member.developer]
}

provider "kubetoken" {
  alias   = "this"
  cluster = kubetoken_cluster.this
  timeout = var.access_timeout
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
