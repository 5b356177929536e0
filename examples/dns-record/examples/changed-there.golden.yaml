apiVersion: v1
kind: ConfigMap
metadata:
  name: www-dns-record
  namespace: default
  labels:
    template-reconciler.dev/owner-kind: dnsrecord.dns.example.com
    template-reconciler.dev/owner-name: www
data:
  hostname: www.example.com
---
apiVersion: template-reconciler.dev/v1alpha1
kind: Outcome
resource: DnsRecord/www
held: {}
prunes: true
status: {}
steps:
  - update www.example.com
