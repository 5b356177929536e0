apiVersion: platform.example.com/v1
kind: Team
metadata: {name: shop}
spec: {image: "example.com/shop:1.4.0"}
---
apiVersion: v1
kind: Secret
metadata: {name: pull, namespace: platform}
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {}}'
