apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: Postgres/db
held:
  Service/db:
    - Pod/db-2 probes.role (the Stage gives it no answer)
prunes: false
status: {}
steps: []
then: "WaitingForValue: the steps wait for Pod/db-2 probes.role (the Stage gives it no answer)"
