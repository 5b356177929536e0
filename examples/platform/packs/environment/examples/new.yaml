# Nothing exists yet, so the WebApp is held.
apiVersion: template-reconciler.dev/v1alpha1
kind: Stage
---
apiVersion: platform.example.com/v1
kind: Environment
metadata: {name: prod}
spec: {image: "example.com/shop:1.4.0"}
