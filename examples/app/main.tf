# The contents of the cluster: a ConfigMap and a Helm release.

variable "cluster_id" {
  description = "A value that changes when the cluster is replaced"
  type        = string
}

# replace_triggered_by takes only resources of its own module, so this one carries the value.
resource "terraform_data" "cluster" {
  triggers_replace = var.cluster_id
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name = "settings"
  }
  data = { installed-by = "terraform" }

  # A new cluster is empty, so its contents are created again in the same apply.
  lifecycle {
    replace_triggered_by = [terraform_data.cluster]
  }
}

resource "helm_release" "app" {
  name  = "app"
  chart = "${path.module}/chart"

  lifecycle {
    replace_triggered_by = [terraform_data.cluster]
  }
}
