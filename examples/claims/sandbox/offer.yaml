# Makes the kind Sandbox, with XSandbox's schema, and binds each one to an XSandbox.
apiVersion: claims.longeron.dev/v1alpha1
kind: ClaimOffer
metadata:
  name: sandboxes
spec:
  compositeRef: {apiVersion: platform.example.org/v1alpha1, kind: XSandbox}
  claimNames: {kind: Sandbox, plural: sandboxes}
  # Where a composite's Secret goes, before it is copied to the claim's namespace. Teams should not read this one.
  writeConnectionSecretsToNamespace: crossplane-system
