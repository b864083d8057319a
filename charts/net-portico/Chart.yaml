apiVersion: v2
name: net-portico
description: A Knative ingress plugin that gives every Service a path on one shared host, behind one certificate
type: application
version: 0.3.0
appVersion: 0.3.0
# The ServicePolicy CRD calls isCIDR, which an older API server refuses in a new rule.
kubeVersion: ">=1.31.0-0"
keywords: [knative, ingress, envoy]
