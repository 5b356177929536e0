# The service has no such record yet.
apiVersion: dns.example.com/v1
kind: DnsRecord
metadata: {name: www}
spec: {hostname: www.example.com, value: 192.0.2.1}
---
apiVersion: v1
kind: Secret
metadata: {name: dns-token}
stringData: {token: example-token}
