apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-gitlab-runners
  annotations:
    meta.crossplane.io/maintainer: The Longeron authors
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: GitLab runners under longeron.dev, to run beside crossplane-contrib/provider-gitlab.
    meta.crossplane.io/readme: >-
      Serves project, group and instance runners in API groups that end in longeron.dev. Their references resolve to
      the Project and Group objects of crossplane-contrib/provider-gitlab.
spec:
  crossplane:
    version: ">=v2.0.0-0"
  capabilities: [safe-start]
