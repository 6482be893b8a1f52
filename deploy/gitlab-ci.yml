# Evaluates what a Harness Team has for its ci member. Add it to .gitlab-ci.yml, put the ticket from
# `harness ticket create --name ci --ci` into the masked, protected variable HARNESS_TICKET, give the pipeline a
# schedule, and change the last line to your own command.
harness-runner:
  # A runner with `harness` on its PATH, and a route to the control plane.
  tags: [harness]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  # Any number of jobs can share a ticket.
  parallel: 2
  timeout: 1h
  variables:
    # With the history here, only a candidate's own commits have to travel.
    GIT_DEPTH: "0"
  script:
    - harness runner --drain -- make test
