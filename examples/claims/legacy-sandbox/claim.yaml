# What a team writes, in its own namespace.
apiVersion: platform.example.org/v1alpha1
kind: LegacySandbox
metadata:
  name: legacy-trial
spec:
  purpose: Try the new database
  # The Composition that Crossplane picks comes back as compositionRef.
  compositionSelector:
    matchLabels: {tier: basic}
  writeConnectionSecretToRef:
    name: legacy-trial-sandbox
