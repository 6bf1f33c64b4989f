# The GitLab group `payments`, with two projects, two members, a variable, a deploy token, a runner and its pods.
apiVersion: platform.example.org/v1alpha1
kind: Team
metadata:
  name: payments
spec:
  projects: {service: ledger, deployment: ledger-deploy}
  members: {maintainer: alice, developer: bob}
  agents: 2
