apiVersion: v1
kind: Config
current-context: eks-prod
clusters:
- name: eks-prod
  cluster:
    server: https://127.0.0.1:17443/clusters/prod
    certificate-authority: /home/user/.kube/kubetoken/ca.crt
contexts:
- name: eks-prod
  context:
    cluster: eks-prod
    user: eks-prod
users:
- name: eks-prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: kubetoken
      args:
      - eks
      - --cluster
      - prod
      - --account
      - "111122223333"
      - --region
      - eu-north-1
      - --profile
      - ops
      - --broker
      installHint: kubetoken generated this entry, and must be on PATH for it to work.
      interactiveMode: IfAvailable
