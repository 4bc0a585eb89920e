# Copy to .github/workflows/remit.yml. docs/ci.md lists the variables and secrets to set.
name: remit

on:
  workflow_dispatch:
    inputs:
      intent:
        description: What the agent should do
        required: true
        type: string

permissions:
  contents: read

jobs:
  mission:
    runs-on: ubuntu-latest
    # To a step, GitHub's timeout looks like a cancel, which stops the mission and its asks.
    # Keep this above the other steps' limits and --timeout together.
    timeout-minutes: 50
    steps:
      - uses: actions/checkout@v5
        timeout-minutes: 5
        with:
          persist-credentials: false

      - name: Install remit
        timeout-minutes: 10
        env:
          REMIT_GIT_URL: ${{ vars.REMIT_GIT_URL }}
        run: |
          python3 -m venv "$RUNNER_TEMP/remit"
          "$RUNNER_TEMP/remit/bin/pip" install --quiet "git+${REMIT_GIT_URL:?set this variable}"
          ln -s "$RUNNER_TEMP/remit/bin/remit" "$(mktemp -d | tee -a "$GITHUB_PATH")"

      - name: Run the mission
        # Values reach the script as variables. An expression inside it would be run as code.
        env:
          INTENT: ${{ inputs.intent }}
          TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
          TEMPORAL_NAMESPACE: ${{ vars.TEMPORAL_NAMESPACE }}
          REMIT_DATABASE_URL: ${{ secrets.REMIT_DATABASE_URL }}
          # Delete either line if your workers do without it.
          TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
          REMIT_CODEC_KEY: ${{ secrets.REMIT_CODEC_KEY }}
        # With `exec`, a cancel's signal reaches remit. GitHub sends it to the shell alone.
        run: |
          exec remit run --policy default --timeout 30m \
            --repo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --ref "$GITHUB_SHA" \
            --idempotency-key "$GITHUB_RUN_ID/$GITHUB_JOB" \
            -- default "$INTENT"
