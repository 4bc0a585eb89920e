# Copy into .gitlab-ci.yml. docs/ci.md lists the variables to set.
variables:
  INTENT:
    description: What the agent should do
    value: ""
    expand: false

remit:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"
  # GitLab's own timeout ends the job as a cancel does. Keep it well above --timeout.
  timeout: 50m
  before_script:
    - python3 -m venv .remit-venv
    - timeout 10m .remit-venv/bin/pip install --quiet "git+${REMIT_GIT_URL:?set this variable}"
  script:
    # It is fired first so that after_script has its id. `run` then attaches by the key.
    - |
      set -- --policy default --repo "$CI_PROJECT_URL.git" --ref "$CI_COMMIT_SHA" \
        --idempotency-key "$CI_PIPELINE_ID/$CI_JOB_NAME" -- default "$INTENT"
      .remit-venv/bin/remit mission fire "$@" > .remit-mission
      .remit-venv/bin/remit run --timeout 30m "$@"
  after_script:
    # Not every executor passes a cancel's SIGTERM on to the script.
    - |
      if [ "$CI_JOB_STATUS" = canceled ] && [ -s .remit-mission ]; then
        .remit-venv/bin/remit mission stop "$(cat .remit-mission)" --reason "the job was cancelled"
      fi
