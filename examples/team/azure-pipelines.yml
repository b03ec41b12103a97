# The agents need statekeep, tofu, jq, curl and az. Set STATEKEEP_URL and the secret DEPLOY_TOKEN, and run this
# pipeline in a branch policy. A pipeline's own token is the same in every stage, so each stage uses a service
# connection with workload identity. Put an approval check on statekeep-approve, and branch control on statekeep-apply.
trigger: [main]

schedules:
  - cron: "17 3 * * *"
    branches:
      include: [main]
    always: true

pool: infrastructure

variables:
  STATEKEEP_TF: tofu

stages:
  - stage: plan
    condition: eq(variables['Build.Reason'], 'PullRequest')
    jobs:
      - job: plan
        steps:
          - checkout: self
            fetchDepth: 0
          - template: .azure/statekeep.yml
            parameters:
              connection: statekeep-plan
              script: |
                statekeep plan --changed-since "origin/${SYSTEM_PULLREQUEST_TARGETBRANCH#refs/heads/}" --format json > "$AGENT_TEMPDIRECTORY/plans.json"
                plans=$(jq -r '[.plans[].id] | join(" ")' "$AGENT_TEMPDIRECTORY/plans.json")
                echo "##vso[task.setvariable variable=plans;isOutput=true]$plans"
                [ -n "$plans" ] || exit 0
                xargs statekeep review --format markdown <<< "$plans" |
                  jq --raw-input --slurp '{comments: [{content: ., commentType: 1}]}' |
                  curl --fail --silent --show-error --json @- --oauth2-bearer "$SYSTEM_ACCESSTOKEN" \
                    "$SYSTEM_COLLECTIONURI$SYSTEM_TEAMPROJECTID/_apis/git/repositories/$BUILD_REPOSITORY_ID/pullRequests/$SYSTEM_PULLREQUEST_PULLREQUESTID/threads?api-version=7.1"

  - stage: approve
    dependsOn: plan
    condition: and(succeeded(), ne(dependencies.plan.outputs['plan.statekeep.plans'], ''))
    jobs:
      - job: approve
        variables:
          PLANS: $[ stageDependencies.plan.plan.outputs['statekeep.plans'] ]
        steps:
          - checkout: none
          - template: .azure/statekeep.yml
            parameters:
              connection: statekeep-approve
              script: xargs statekeep approve <<< "$PLANS"

  - stage: apply
    dependsOn: []
    condition: in(variables['Build.Reason'], 'IndividualCI', 'BatchedCI')
    jobs:
      - job: apply
        timeoutInMinutes: 180
        steps:
          - template: .azure/statekeep.yml
            parameters:
              connection: statekeep-apply
              deployToken: $(DEPLOY_TOKEN)
              script: |
                statekeep apply --all --env staging --wait --timeout 1h
                statekeep apply --all --env prod --wait --timeout 1h

  - stage: drift
    dependsOn: []
    condition: eq(variables['Build.Reason'], 'Schedule')
    jobs:
      - job: drift
        steps:
          - template: .azure/statekeep.yml
            parameters:
              connection: statekeep-drift
              script: statekeep drift --all
