apiVersion: @GROUP@/v1alpha1
kind: @KIND@
metadata:
  name: hello
spec:
  page: Hello, world
