# A cloud's resource may not know its kubeconfig during a plan that changes the cluster, so this resource
# remembers the last kubeconfig. It is stored in the state, as the cloud resource's own copy is.
resource "kubetoken_cluster" "this" {
  cluster_id = digitalocean_kubernetes_cluster.this.id
  kubeconfig = digitalocean_kubernetes_cluster.this.kube_config[0].raw_config

  # This is created before the cluster's contents, and destroyed after them.
  depends_on = [digitalocean_kubernetes_node_pool.apps]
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
