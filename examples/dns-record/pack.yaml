apiVersion: template-reconciler.dev/v1alpha1
kind: Pack
resource:
  group: dns.example.com
  version: v1
  kind: DnsRecord
  plural: dnsrecords
  description: A record in an outside DNS service.
uses: [http]
owns:
  - {apiVersion: v1, kind: ConfigMap}
reads:
  token: {apiVersion: v1, kind: Secret, nameFrom: spec.tokenSecret}

schema:
  type: object
  required: [hostname, value]
  properties:
    hostname:
      type: string
      maxLength: 253
      pattern: '^[a-z0-9_][-a-z0-9_]*(\.[a-z0-9_][-a-z0-9_]*)*$'
      description: The record's name.
      x-kubernetes-validations:
        - {rule: self == oldSelf, message: "cannot change, as the old record would stay: create another DnsRecord"}
    type: {type: string, enum: [A, AAAA, CNAME, TXT], default: A, description: The record's type.}
    value: {type: string, minLength: 1, maxLength: 1024, description: What the name resolves to.}
    ttl: {type: integer, minimum: 1, default: 300, description: The seconds for which resolvers may cache it.}
    tokenSecret: {type: string, default: dns-token, description: The Secret whose key token opens the service.}
    checkSeconds:
      type: integer
      minimum: 1
      maximum: 60
      default: 60
      description: How often the service is asked whether the record has changed.

printerColumns:
  - {name: Hostname, type: string, jsonPath: .spec.hostname}
  - {name: Value, type: string, jsonPath: .spec.value}
