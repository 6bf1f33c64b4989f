apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-bootstrap
  annotations:
    meta.crossplane.io/maintainer: The Longeron authors
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: Kubeadm join tokens that are kept alive for as long as nodes need them.
    meta.crossplane.io/readme: >-
      To tell that a node has joined, it lists Nodes and CertificateSigningRequests, which Crossplane's role does not
      allow. Bind the ClusterRole provider-bootstrap-joins to its account in each cluster that nodes join.
spec:
  crossplane:
    version: ">=v2.0.0-0"
  capabilities: [safe-start]
