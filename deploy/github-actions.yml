# Evaluates what a Harness Team has for its ci member. Save it as .github/workflows/harness.yml, put the ticket from
# `harness ticket create --name ci --ci` into the secret HARNESS_TICKET, and change the last line to your own command.
name: Harness runner

on:
  schedule:
    - cron: "*/10 * * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  evaluate:
    # It needs `harness` on its PATH, and a route to the control plane.
    runs-on: self-hosted
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # With the history here, only a candidate's own commits have to travel.
          fetch-depth: 0
          # The command runs what an agent wrote.
          persist-credentials: false
      - env:
          HARNESS_TICKET: ${{ secrets.HARNESS_TICKET }}
        run: harness runner --drain -- make test
