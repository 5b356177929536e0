apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: DnsRecord/www
held: {}
prunes: true
status: {}
steps: []
