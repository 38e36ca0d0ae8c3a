# The workload identity webhook gives the pod its client, tenant and token file.
apiVersion: v1
kind: Secret
metadata:
  name: aks-prod
  namespace: argocd
  labels:
    argocd.argoproj.io/secret-type: cluster
stringData:
  name: aks-prod
  server: SERVER_URL
  config: |
    {
      "execProviderConfig": {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "kubetoken",
        "args": ["aks", "--login", "workloadidentity"],
        "env": {"KUBETOKEN_HOME": "/tmp/kubetoken"}
      },
      "tlsClientConfig": {"caData": "BASE64_CA"}
    }
