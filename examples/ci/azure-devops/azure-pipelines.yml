# Define clusterHost and clusterCACertificate as pipeline variables. The agent needs Terraform.
trigger: [main]

pool:
  vmImage: ubuntu-latest

steps:
  # The task is what lets this job use the service connection, and it sets AZURESUBSCRIPTION_*.
  # kubetoken does not use its az login, whose OIDC token ends after ten minutes.
  - task: AzureCLI@2
    displayName: Apply
    env:
      SYSTEM_ACCESSTOKEN: $(System.AccessToken)
      TF_VAR_cluster_host: $(clusterHost)
      TF_VAR_cluster_ca_certificate: $(clusterCACertificate)
    inputs:
      azureSubscription: production # a service connection with workload identity federation
      scriptType: bash
      scriptLocation: inlineScript
      inlineScript: |
        set -eu
        export PATH="$PWD/bin:$PATH"
        # The azurerm provider reads the same four.
        export ARM_USE_OIDC=true
        export ARM_CLIENT_ID="$AZURESUBSCRIPTION_CLIENT_ID"
        export ARM_TENANT_ID="$AZURESUBSCRIPTION_TENANT_ID"
        export ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID="$AZURESUBSCRIPTION_SERVICE_CONNECTION_ID"
        terraform -chdir=terraform init -input=false
        terraform -chdir=terraform apply -input=false -auto-approve
