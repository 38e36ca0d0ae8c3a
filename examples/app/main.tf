# What lives in the cluster: a ConfigMap and a Helm release.

variable "cluster_id" {
  description = "A value that changes when the cluster is replaced"
  type        = string
}

variable "kubetoken_args" {
  description = "The source and its flags"
  type        = list(string)
}

# A cloud can call a cluster ready before it answers or knows this identity.
resource "terraform_data" "ready" {
  triggers_replace = var.cluster_id

  provisioner "local-exec" {
    # As an interpreter, kubetoken gets its arguments without a shell.
    interpreter = concat(["kubetoken", "wait"], var.kubetoken_args)
    command     = "--timeout=20m"
  }
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name = "settings"
  }
  data = { installed-by = "terraform" }

  # A new cluster is empty, so its contents are made again in the same apply.
  lifecycle {
    replace_triggered_by = [terraform_data.ready]
  }
}

resource "helm_release" "app" {
  name  = "app"
  chart = "${path.module}/chart"

  lifecycle {
    replace_triggered_by = [terraform_data.ready]
  }
}
