# The runners need statekeep, tofu and glab. Set STATEKEEP_URL, GITLAB_TOKEN (to comment) and, for the environment
# production, DEPLOY_TOKEN. Protect both environments, and add a nightly schedule.
stages: [plan, approve, apply]

variables:
  GIT_DEPTH: "0"
  STATEKEEP_TF: tofu
  TF_VAR_statekeep_url: $STATEKEEP_URL
  TF_VAR_deploy_token: unused-while-planning

default:
  id_tokens:
    STATEKEEP_ID_TOKEN:
      aud: statekeep

.after-merge:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

plan:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - review=$(statekeep plan --changed-since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --format markdown)
    - glab mr note "$CI_MERGE_REQUEST_IID" --message "$review"

# The jobs of one branch share an identity, so the gate stands on the default branch. Whoever starts this
# job sets PLANS to the ids at the end of the review.
approve:
  extends: .after-merge
  stage: approve
  when: manual
  environment: plan-approval
  script:
    - echo "$PLANS" | xargs statekeep approve

apply:
  extends: .after-merge
  stage: apply
  environment: production
  resource_group: apply
  timeout: 3h
  variables:
    TF_VAR_deploy_token: $DEPLOY_TOKEN
  script:
    - statekeep apply --all --env staging --wait --timeout 1h
    - statekeep apply --all --env prod --wait --timeout 1h

drift:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - statekeep drift --all
