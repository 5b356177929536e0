# The schemas of one probe and one step.
probe:
  type: object
  oneOf: [{required: [exec]}, {required: [http]}]
  properties:
    exec:
      type: object
      required: [command]
      properties: &exec
        command: {type: array, minItems: 1, items: &word {x-kubernetes-int-or-string: true}}
        stdin: {type: string}
        container: {type: string}
    http:
      type: object
      oneOf: [{required: [url]}, {required: [port]}]
      properties: &http
        url: {type: string, example: "https://dns.example.com/records/www"}
        port: {type: integer, minimum: 1, maximum: 65535}
        path: {type: string, pattern: ^/, example: /role}
        scheme: {type: string, enum: [http, https]}
        method: {type: string, enum: [GET, HEAD, POST, PUT, PATCH, DELETE]}
        headers: {type: object, additionalProperties: *word}
        body: &anything {x-kubernetes-preserve-unknown-fields: true}
        ca: {type: string}
        serverName: {type: string}
        cert: {type: string}
        key: {type: string}
    parse: {type: string, enum: [text, json, lines, fields], default: text}
    every: {type: string, default: 10s}
    timeout: {type: string, default: 5s}
    container: {type: string}
    labels: {type: object, additionalProperties: {type: string}, default: {}}
    assume: *anything
    assumeFor: &map {type: object, x-kubernetes-preserve-unknown-fields: true}
step:
  type: object
  oneOf: [{required: [exec]}, {required: [http]}, {required: [restart]}, {required: [wait]}, {required: [stall]}]
  properties:
    name: &text {type: string, minLength: 1, maxLength: 200}
    exec:
      type: object
      required: [pod, command]
      properties:
        <<: *exec
        pod: *text
    http:
      type: object
      oneOf: [{required: [url]}, {required: [pod, port]}]
      properties:
        <<: *http
        pod: *text
        accept: {type: array, items: {type: integer, minimum: 100, maximum: 599}}
    restart: *text
    wait: {type: string, minLength: 1}
    stall: {type: string, minLength: 1}
    expect: {type: object, additionalProperties: *map}
    timeout: {type: string, default: 5m}
    retry: {type: boolean, default: false}
    record: *map
    evenIfUnready: {type: boolean, default: false}
