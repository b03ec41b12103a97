# Runs a script as a service connection.
parameters:
  - name: connection
    type: string
  - name: script
    type: string
  - name: deployToken
    type: string
    default: unused-while-planning

steps:
  - task: AzureCLI@2
    name: statekeep
    env:
      SYSTEM_ACCESSTOKEN: $(System.AccessToken)
      DEPLOY_TOKEN: ${{ parameters.deployToken }}
    inputs:
      azureSubscription: ${{ parameters.connection }}
      scriptType: bash
      scriptLocation: inlineScript
      inlineScript: |
        set -euo pipefail
        export STATEKEEP_SERVICE_CONNECTION=$AZURESUBSCRIPTION_SERVICE_CONNECTION_ID
        export TF_VAR_statekeep_url=$STATEKEEP_URL TF_VAR_deploy_token=$DEPLOY_TOKEN
        ${{ parameters.script }}
