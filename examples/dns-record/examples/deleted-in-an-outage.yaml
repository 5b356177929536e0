# An error does not show that the record is gone.
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
deleting: true
probes:
  record: {status: 503, body: ""}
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
