//! Annotation, label and finalizer names. They are stored with users' objects, so none may change.

/// On a claim, while an XR may be bound to it.
pub(crate) const CLAIM_FINALIZER: &str = "longeron.dev/claim";
/// On a typed XR, while it may have children.
pub(crate) const COMPOSITE_FINALIZER: &str = "longeron.dev/composite";
/// On an offer, while its CRD may exist.
pub(crate) const OFFER_FINALIZER: &str = "longeron.dev/offer";
/// The finalizer of Crossplane's own claim controller.
pub(crate) const CROSSPLANE_FINALIZER: &str = "finalizer.apiextensions.crossplane.io";
/// The garbage collector's finalizer, on an object that was deleted with `--cascade=orphan`.
pub(crate) const ORPHAN_FINALIZER: &str = "orphan";

/// On an XR whose schema has no `spec.claimRef`: the reference to its claim, as JSON.
pub(crate) const CLAIM_REF: &str = "longeron.dev/claim-ref";
/// On an unbound XR: the namespaces whose claims may bind it, with commas between, or `*`.
pub(crate) const CLAIMABLE_BY: &str = "longeron.dev/claimable-by";
/// On a new XR, until its claim has been seen to still want it: when the create was sent. Earlier versions wrote `true`.
pub(crate) const UNCONFIRMED: &str = "longeron.dev/unconfirmed";
/// On a claim, until it is bound: the name in `resourceRef`, if we chose it and so may choose another.
pub(crate) const GENERATED_NAME: &str = "longeron.dev/generated-name";
/// On a claim or typed XR: its UID when it got our finalizer. A copy restored from a backup has another UID.
pub(crate) const ORIGINAL_UID: &str = "longeron.dev/original-uid";
/// On a claim: the entries of its typed XR's `spec.resourceRefs` that are in the claim's namespace, as JSON. A backup of
/// the namespace lacks the XR, so an XR that is made again has this annotation until it has saved them.
pub(crate) const RESOURCE_REFS: &str = "longeron.dev/resource-refs";
/// On a typed XR and its claim: the external name that was last imported, so that no new child asks for it again.
pub(crate) const IMPORTED_NAME: &str = "longeron.dev/imported-external-name";
/// Label on an XR.
pub(crate) const CLAIM_NAME: &str = "crossplane.io/claim-name";
/// Label on an XR.
pub(crate) const CLAIM_NAMESPACE: &str = "crossplane.io/claim-namespace";

/// Label on a child: its XR's name.
pub(crate) const COMPOSITE: &str = "crossplane.io/composite";
/// Label on a child: its XR's kind. Children are watched by it.
pub(crate) const COMPOSED_BY: &str = "longeron.dev/composed-by";
/// On a child: its role, which identifies it among the children of its XR.
pub(crate) const ROLE: &str = "crossplane.io/composition-resource-name";
/// On a child: the external name that its composite last asked for.
pub(crate) const REQUESTED_NAME: &str = "longeron.dev/requested-external-name";
/// On a child that is a fleet of runners: what a managed resource has in `longeron.dev/object-uid`.
pub(crate) const CONTROLLED_AS: &str = "longeron.dev/controlled-as";

/// On a claim's CRD: the name of the offer that manages it.
pub(crate) const OFFER: &str = "longeron.dev/offer";
/// On a claim's CRD: the name of the composite's CRD.
pub(crate) const OFFERED: &str = "longeron.dev/composite-crd";

/// On a connection Secret: when its data last changed.
pub(crate) const PUBLISHED_AT: &str = "longeron.dev/published-at";
