# The runners need statekeep, tofu, jq and gh. Give the environment plan-approval required reviewers.
name: infrastructure

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

env:
  STATEKEEP_URL: ${{ vars.STATEKEEP_URL }}
  STATEKEEP_TF: tofu
  TF_VAR_statekeep_url: ${{ vars.STATEKEEP_URL }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: self-hosted
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    outputs:
      plans: ${{ steps.plan.outputs.plans }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - id: plan
        env:
          TF_VAR_deploy_token: unused-while-planning
        run: |
          statekeep plan --changed-since "origin/$GITHUB_BASE_REF" --format json > "$RUNNER_TEMP/plans.json"
          echo "plans=$(jq -r '[.plans[].id] | join(" ")' "$RUNNER_TEMP/plans.json")" >> "$GITHUB_OUTPUT"
      - if: steps.plan.outputs.plans != ''
        env:
          PLANS: ${{ steps.plan.outputs.plans }}
          PULL_REQUEST: ${{ github.event.number }}
          GH_TOKEN: ${{ github.token }}
        run: xargs statekeep review --format markdown <<< "$PLANS" | gh pr comment "$PULL_REQUEST" --body-file -

  approve:
    needs: plan
    if: needs.plan.outputs.plans != ''
    runs-on: self-hosted
    environment: plan-approval
    steps:
      - env:
          PLANS: ${{ needs.plan.outputs.plans }}
        run: xargs statekeep approve <<< "$PLANS"

  apply:
    if: github.event_name == 'push'
    runs-on: self-hosted
    environment: production
    concurrency: apply
    steps:
      - uses: actions/checkout@v5
      - env:
          TF_VAR_deploy_token: ${{ secrets.DEPLOY_TOKEN }}
        run: |
          statekeep apply --all --env staging --wait --timeout 1h
          statekeep apply --all --env prod --wait --timeout 1h

  drift:
    if: github.event_name == 'schedule'
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
      - env:
          TF_VAR_deploy_token: unused-while-planning
        run: statekeep drift --all
