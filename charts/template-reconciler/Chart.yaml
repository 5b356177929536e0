apiVersion: v2
name: template-reconciler
description: Kubernetes operators from folders of Jinja2 templates
type: application
version: 0.1.0
appVersion: 0.1.0
