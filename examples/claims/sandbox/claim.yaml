# What a team writes, in its own namespace.
apiVersion: platform.example.org/v1alpha1
kind: Sandbox
metadata:
  name: trial
spec:
  purpose: Try the new database
  # Goes to the composite's spec.crossplane. The Composition that Crossplane picks comes back as compositionRef.
  compositionSelector:
    matchLabels: {tier: basic}
  writeConnectionSecretToRef:
    name: trial-sandbox
