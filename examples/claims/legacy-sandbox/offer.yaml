# Makes the kind LegacySandbox, with XLegacySandbox's schema, and binds each one to an XLegacySandbox.
apiVersion: claims.longeron.dev/v1alpha1
kind: ClaimOffer
metadata:
  name: legacysandboxes
spec:
  compositeRef: {apiVersion: platform.example.org/v1alpha1, kind: XLegacySandbox}
  claimNames: {kind: LegacySandbox, plural: legacysandboxes}
