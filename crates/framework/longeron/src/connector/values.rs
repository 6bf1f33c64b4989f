//! What goes into a connector's calls, and what comes out.

use longeron_core::{
    ConnectionDetails, Creator, Diff, Identity, ManagedKind, Marker, Time,
    plan::{Deletion, Event},
    wire::Condition,
};

use super::Inputs;

/// A managed resource, as a connector sees it.
#[non_exhaustive]
pub struct Resource<K: ManagedKind> {
    /// `metadata.name`.
    pub name: String,
    /// `metadata.namespace`, for the namespaced kind.
    pub namespace: Option<String>,
    /// `metadata.uid`.
    pub uid: String,
    /// The external resource that the call is about. Users can set it to anything.
    ///
    /// Empty in `create` and `find`, unless the connector [chooses names](crate::Connector::external_name).
    pub external_name: String,
    /// Whether the user set the external name. If not, the connector or the server chose it.
    pub is_named_by_user: bool,
    /// `spec.forProvider`, with references resolved.
    pub parameters: K::Parameters,
    /// What the [sources](crate::Connector::sources) hold. `create` and `update` get them all.
    ///
    /// In any other call a value may be missing, and during a deletion all are. Use [`Inputs::optional_text`] there.
    pub inputs: Inputs,
    /// Whether the last create or update is known to have had these inputs. Use it for a value that cannot be read back.
    pub are_inputs_applied: bool,
    /// The state last returned for this external resource, in this reconcile or an earlier one.
    pub state: Option<K::State>,
    /// What the connection Secret holds.
    pub published: ConnectionDetails,
    /// When the token expires, as last reported. Report it again if the server cannot be asked for now.
    pub token_expires_at: Option<Time>,
    /// Whether this object is known to have created the external resource, or has passed the checks to import it.
    pub is_verified: bool,
    /// Whether the object's annotations or status say that it created the external resource, under this provider or
    /// another, and did not import it.
    pub is_created: bool,
    /// The [placement](crate::Connector::placement) of the object's last create. It comes from an annotation, so parse it
    /// with care.
    pub placement: Option<String>,
    /// False if the provider config is shared, and no access rule gives this object `allowInstance`. Check it before
    /// sending a setting that only the external system's administrators may choose.
    pub may_use_instance: bool,
    /// Whether the object is being deleted.
    pub is_deleting: bool,
    /// Whether this is only a poll of a healthy object, which may give way to other calls when requests are scarce.
    pub is_routine: bool,
}

impl<K: ManagedKind> Resource<K> {
    /// A resource with no history, for testing a connector by itself.
    pub fn new(name: impl Into<String>, parameters: K::Parameters) -> Self {
        Self {
            name: name.into(),
            namespace: None,
            uid: String::new(),
            external_name: String::new(),
            is_named_by_user: false,
            parameters,
            inputs: Inputs::default(),
            are_inputs_applied: false,
            state: None,
            published: ConnectionDetails::new(),
            token_expires_at: None,
            is_verified: false,
            is_created: false,
            placement: None,
            may_use_instance: true,
            is_deleting: false,
            is_routine: false,
        }
    }
}

/// An external resource that exists.
#[non_exhaustive]
pub struct Observed<K: ManagedKind> {
    /// For `status.atProvider`. Any change in it causes a write, so leave out or round what changes constantly.
    pub state: K::State,
    /// How it differs from the spec. `update` is called unless this is empty.
    pub diff: Diff,
    /// Keys for the connection Secret. Keys left out stay as they are.
    pub details: ConnectionDetails,
    /// Whether `details` has something that a later observation may be unable to read, such as a record of past events.
    /// The connection Secret is then kept as carefully as one with a password that only `create` returns. This
    /// counts only for a kind with no token.
    pub has_irreplaceable_details: bool,
    /// Why it cannot be used yet. This makes `Ready` false.
    pub unavailable: Option<String>,
    /// Why it is not what the spec describes, in a way that no update can correct. This also refuses an import.
    pub misplaced: Option<String>,
    /// Where the server says that it is. This saves a call to [`locate`](crate::Connector::locate).
    pub path: Option<String>,
    /// What keeps it from being looked after for now. This makes `Synced` false, as an error would, but all else that
    /// was observed is saved and acted on.
    pub obstacle: Option<String>,
    /// Whether a deleted object is to delete it now, wait, or leave it. This counts only while
    /// [`Resource::is_deleting`].
    pub deletion: Deletion,
    /// The [placement](crate::Connector::placement) of the resources that are inside it, of whatever kind. Its deletion
    /// waits for objects in the same namespace that have this placement and are being deleted too.
    pub contents: Option<String>,
    /// Its new external name, if an update has changed that. Keep answering for the old one, in case this is lost.
    pub renamed_to: Option<String>,
    /// What the server fixed when it made it. With this, a later resource with the same name is left alone.
    ///
    /// Leave out any part that the server does not show. Give `None` if it could not be asked just now: once a creation
    /// time is on record, that holds back updates, resets and deletion until it can.
    pub identity: Option<Identity>,
    /// Who made it, if it shows that. This decides whether an interrupted create under a chosen name is adopted.
    pub creator: Creator,
    /// The marker that it still carries. Keep that out of `state` and `diff`.
    pub marker: Option<Marker>,
    /// Whether the [published](Resource::published) token is the current one, if that can be told with no side effect.
    pub token_is_current: Option<bool>,
    /// When the current token expires, if the server says.
    pub token_expires_at: Option<Time>,
    /// Values for late initialisation. Only fields that the spec leaves out are taken.
    pub defaults: Option<K::Parameters>,
    /// When to look again, if that must not wait for the next poll.
    pub again_at: Option<Time>,
    /// At most 16 conditions of the connector's own. One that a later observation leaves out is removed. The types that
    /// the reconciler sets, such as `Ready`, are ignored.
    pub conditions: Vec<Condition>,
    /// At most 16 Events. Each is recorded when it first appears, and not again while observations go on giving it.
    pub events: Vec<Event>,
}

impl<K: ManagedKind> Observed<K> {
    /// One that is available and as the spec says.
    pub fn new(state: K::State) -> Self {
        Self {
            state,
            diff: Diff::new(),
            details: ConnectionDetails::new(),
            has_irreplaceable_details: false,
            unavailable: None,
            misplaced: None,
            path: None,
            obstacle: None,
            deletion: Deletion::Proceed,
            contents: None,
            renamed_to: None,
            identity: None,
            creator: Creator::Unknown,
            marker: None,
            token_is_current: None,
            token_expires_at: None,
            defaults: None,
            again_at: None,
            conditions: Vec::new(),
            events: Vec::new(),
        }
    }

    /// Adds to [`conditions`](Self::conditions).
    #[must_use]
    pub fn with_condition(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Adds to [`events`](Self::events).
    #[must_use]
    pub fn with_event(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    /// Sets [`diff`](Self::diff).
    #[must_use]
    pub fn with_diff(self, diff: Diff) -> Self {
        Self { diff, ..self }
    }

    /// Sets [`details`](Self::details).
    #[must_use]
    pub fn with_details(self, details: ConnectionDetails) -> Self {
        Self { details, ..self }
    }
}

/// What `create` made.
#[non_exhaustive]
pub struct Created<K: ManagedKind> {
    /// Its name or ID in the external system.
    pub external_name: String,
    /// For `status.atProvider`, until it is observed.
    pub state: Option<K::State>,
    /// Keys for the connection Secret.
    pub details: ConnectionDetails,
    /// When the token in `details` expires, by this machine's clock.
    pub token_expires_at: Option<Time>,
    pub(crate) operation: Option<String>,
}

impl<K: ManagedKind> Created<K> {
    /// One with this external name.
    pub fn new(external_name: impl Into<String>) -> Self {
        let external_name = external_name.into();
        Self { external_name, state: None, details: ConnectionDetails::new(), token_expires_at: None, operation: None }
    }

    /// The server has begun `operation`, whose result [`progress`](crate::Connector::progress) gives. Any details are
    /// published at once.
    pub fn pending(operation: impl Into<String>) -> Self {
        Self { operation: Some(declared::<K>(operation)), ..Self::new("") }
    }

    /// Sets [`details`](Self::details).
    #[must_use]
    pub fn with_details(self, details: ConnectionDetails) -> Self {
        Self { details, ..self }
    }
}

/// What `update` learned. The resource is observed again straight afterwards, so the default is usually enough.
#[non_exhaustive]
pub struct Updated<K: ManagedKind> {
    /// For `status.atProvider`, until it is observed.
    pub state: Option<K::State>,
    /// Keys for the connection Secret.
    pub details: ConnectionDetails,
    pub(crate) operation: Option<String>,
}

impl<K: ManagedKind> Updated<K> {
    /// The server has begun `operation`. No other update is sent until that ends.
    pub fn pending(operation: impl Into<String>) -> Self {
        Self { operation: Some(declared::<K>(operation)), ..Self::default() }
    }
}

impl<K: ManagedKind> Default for Updated<K> {
    fn default() -> Self {
        Self { state: None, details: ConnectionDetails::new(), operation: None }
    }
}

fn declared<K: ManagedKind>(operation: impl Into<String>) -> String {
    const { assert!(K::HAS_OPERATIONS, "the connector returns an operation: set ManagedKind::HAS_OPERATIONS") };
    operation.into()
}

/// What has become of an operation.
#[non_exhaustive]
pub enum Progress<K: ManagedKind> {
    /// The server is still working on it.
    Running,
    /// A create has made this.
    Created(Created<K>),
    /// It has finished, or the server no longer knows of it. The reconciler observes, or searches for, the result.
    Ended,
    /// It has failed, for this reason. The request is sent again if it is still needed.
    Failed(String),
}

/// A new token.
#[derive(Debug)]
#[non_exhaustive]
pub struct Issued {
    /// Keys for the connection Secret, the token's among them.
    pub details: ConnectionDetails,
    /// When it expires, by this machine's clock.
    pub expires_at: Option<Time>,
}

impl Issued {
    /// A token that expires at this time, or never.
    pub fn new(details: ConnectionDetails, expires_at: Option<Time>) -> Self {
        Self { details, expires_at }
    }
}

/// Where to look for what an interrupted create made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The [placement](crate::Connector::placement) at the time of the create. It comes from an annotation, so parse
    /// it with care.
    pub placement: String,
    /// The create began no earlier than this, by the clock of the machine that sent it.
    pub since: Time,
    /// The same by the [server's clock](crate::Connector::server_time), if that was known then.
    pub server_since: Option<Time>,
    /// False if another provider sent the create, so that it carries no marker. The findings are then complete only
    /// if nothing there could be its result.
    pub marked: bool,
}

impl Search {
    /// A search for marked things.
    pub fn new(placement: impl Into<String>, since: Time) -> Self {
        Self { placement: placement.into(), since, server_since: None, marked: true }
    }
}

/// The result of a [`Search`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Findings {
    /// The external name and marker of every marked thing. Other objects' may be included.
    Complete(Vec<(String, Marker)>),
    /// Why there is no telling, and what would change that. The object stops until a person has checked.
    Impossible(String),
}
