# The pod's own role, from IRSA or Pod Identity, assumes the role that the cluster knows.
apiVersion: v1
kind: Secret
metadata:
  name: eks-prod
  namespace: argocd
  labels:
    argocd.argoproj.io/secret-type: cluster
stringData:
  name: eks-prod
  server: SERVER_URL
  config: |
    {
      "execProviderConfig": {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "kubetoken",
        "args": [
          "eks", "--cluster", "prod", "--region", "eu-west-1",
          "--role-arn", "arn:aws:iam::111122223333:role/deploy"
        ],
        "env": {"KUBETOKEN_HOME": "/tmp/kubetoken"}
      },
      "tlsClientConfig": {"caData": "BASE64_CA"}
    }
