apiVersion: platform.example.com/v1
kind: Team
metadata:
  name: shop
spec:
  image: example.com/shop:1.4.0
  disk: 2Gi
