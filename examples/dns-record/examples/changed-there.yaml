# Someone has changed the record in the service.
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
probes:
  record: {status: 200, body: {type: A, value: 192.0.2.99, ttl: 300, owner: (uid), version: 2}}
---
apiVersion: dns.example.com/v1
kind: DnsRecord
metadata: {name: www}
spec: {hostname: www.example.com, value: 192.0.2.1}
---
apiVersion: v1
kind: Secret
metadata: {name: dns-token}
stringData: {token: example-token}
