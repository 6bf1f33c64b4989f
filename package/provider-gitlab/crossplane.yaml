apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-gitlab
  annotations:
    meta.crossplane.io/maintainer: The Longeron authors
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: GitLab groups, projects, members, variables, tokens and runners.
    meta.crossplane.io/readme: >-
      Serves the Group, Project, Member, Variable, AccessToken, DeployToken, Runner and provider-config kinds of
      crossplane-contrib/provider-gitlab under the same API groups, and so replaces it. To keep that provider for its
      other kinds, install provider-gitlab-runners instead.
spec:
  crossplane:
    version: ">=v2.0.0-0"
  capabilities: [safe-start]
