# The pod's own identity comes from the metadata server, or from GOOGLE_APPLICATION_CREDENTIALS.
apiVersion: v1
kind: Secret
metadata:
  name: gke-prod
  namespace: argocd
  labels:
    argocd.argoproj.io/secret-type: cluster
stringData:
  name: gke-prod
  server: SERVER_URL
  config: |
    {
      "execProviderConfig": {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "kubetoken",
        "args": ["gke"],
        "env": {"KUBETOKEN_HOME": "/tmp/kubetoken"}
      },
      "tlsClientConfig": {"caData": "BASE64_CA"}
    }
