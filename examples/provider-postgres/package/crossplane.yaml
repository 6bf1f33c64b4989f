apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-postgres
spec:
  crossplane:
    version: ">=v2.0.0-0"
  capabilities: [safe-start]
