//! Annotation, label and finalizer names. They are stored with users' objects, so none may change.

/// The finalizer that an object has while its external resource may exist.
pub const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
/// The type of connection Secrets.
pub const SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";

/// The resource's name or ID in the external system.
pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
/// When the last create began.
pub const CREATE_PENDING: &str = "crossplane.io/external-create-pending";
/// When a create last succeeded.
pub const CREATE_SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
/// When a create last failed.
pub const CREATE_FAILED: &str = "crossplane.io/external-create-failed";
/// `true` pauses reconciling, including deletion.
pub const PAUSED: &str = "crossplane.io/paused";
/// A Go duration that replaces `--poll`.
pub const POLL_INTERVAL: &str = "crossplane.io/poll-interval";
/// A new value asks for a reconcile, and is echoed in status.
pub const RECONCILE_REQUESTED: &str = "crossplane.io/reconcile-requested-at";

/// A new value asks for one new token.
pub const ROTATE_REQUESTED: &str = "longeron.dev/rotate-requested-at";
/// Set by the user to confirm that the recorded server has moved to this address.
pub const CONFIRM_SERVER: &str = "longeron.dev/confirm-server";
/// Set by the user to confirm that the external resource of this name, which the server no longer shows, is gone.
pub const CONFIRM_GONE: &str = "longeron.dev/confirm-gone";
/// The server that holds the external resource.
pub const SERVER: &str = "longeron.dev/server";
/// `<pending time>[@<server's time>] <placement>`: the last create, if it carried a marker.
pub const ATTEMPT: &str = "longeron.dev/create-attempt";
/// The external name that this object created, as opposed to imported.
pub const CREATED: &str = "longeron.dev/created";
/// The provider's signature on this object's claim to its external resource. Status repeats it.
pub const SEAL: &str = "longeron.dev/seal";
/// The external name and the identity of what this object imported, as JSON.
pub const IMPORTED: &str = "longeron.dev/imported";
/// `<UID>[ <UIDs of its owners>]`: the object that these annotations were written on. A restored one has another UID.
pub const OBJECT_UID: &str = "longeron.dev/object-uid";
/// The UID of this object, while it asks for an external resource that another object manages.
pub const REFUSED: &str = "longeron.dev/refused-uid";
/// The names of the restored objects that this one replaces. Its seal was made for one of them.
pub const SEALED_FOR: &str = "longeron.dev/sealed-for";
/// `["<server>", "<external name>"]`, while a share is about to import or create that resource for this object.
pub const INTENT: &str = "longeron.dev/intent";
/// The name that a Composition gives to a composed resource.
pub const COMPOSITION_RESOURCE_NAME: &str = "crossplane.io/composition-resource-name";
/// `true` once the connection Secret holds details that the server does not show again. It is `unknown` between a
/// create that published details and the first observation that can tell.
pub const IRREPLACEABLE: &str = "longeron.dev/irreplaceable-details";
/// The external name that status held when the connector last reported a new one.
pub const RENAMED_FROM: &str = "longeron.dev/renamed-from";
/// `<issue time> <external name>`: the last token that reached the Secret.
pub const TOKEN_PUBLISHED: &str = "longeron.dev/token-published";
/// The external name, if the user gave it and this object then created the resource under it.
pub const NAMED_BY_USER: &str = "longeron.dev/named-by-user";
/// `<signature> <JSON>`: the operation that the external system is working on.
pub const OPERATION: &str = "longeron.dev/operation";
/// `<signature> <JSON>`: the tokens that successors have replaced, and when each is revoked. Status repeats it.
pub const REPLACED: &str = "longeron.dev/replaced";
/// With a parameter's path appended, lines of `<JSON value> <targets' names>`: what a reference last resolved to.
pub const RESOLVED: &str = "longeron.dev/resolved-";

/// Label on connection Secrets: the API group of the provider that watches them.
pub const PUBLISHER: &str = "longeron.dev/published-by";
/// On a connection Secret: the UID of its managed resource, which may have no owner reference.
pub const OWNER: &str = "longeron.dev/owner-uid";
