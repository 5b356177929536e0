apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: DnsRecord/www
held: {}
prunes: true
status: {}
steps: []
then: "Waiting: the DNS service answers with status 503 and no record"
