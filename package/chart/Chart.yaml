apiVersion: v2
name: longeron
description: Claims for any cluster-scoped composite resource, and a RunnerPool claim for GitLab runners
type: application
# `make package` sets both from TAG.
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [crossplane, claims, gitlab, runners]
annotations:
  licenses: Apache-2.0
