# In the namespace `payments`, this is a runner for every project in teams/payments.
apiVersion: platform.example.org/v1alpha1
kind: GroupRunner
metadata:
  name: shared
spec:
  tags: [linux, docker]
  writeConnectionSecretToRef:
    name: shared-runner
