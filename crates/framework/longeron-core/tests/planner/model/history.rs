//! The events that histories are made of, and how they are generated.

use std::fmt;

use proptest::{collection::vec, prelude::*, sample::select};

/// How many namespaces there are. Each has room for one object and its Secret.
pub(super) const TENANTS: usize = 3;

pub(super) type Tenant = usize;

#[derive(Clone, Debug)]
pub(super) struct History {
    /// Whether the connector chooses names. Tenants 0 and 1 then want the same one.
    pub(super) chooses_names: bool,
    /// Whether a token is replaced by a successor. The server then chooses the names.
    pub(super) has_successors: bool,
    pub(super) events: Vec<Event>,
}

/// A `u8` picks one of the external resources that exist, counting round.
#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    Reconcile(Tenant, Faults),
    Wait {
        seconds: u16,
    },
    /// A new object. If the tenant has one, its spec is edited.
    Apply(Tenant),
    Import {
        tenant: Tenant,
        resource: u8,
        with_token: bool,
        as_preview: bool,
    },
    ImportMistyped(Tenant),
    EndPreview(Tenant),
    Delete(Tenant),
    AskForRotation(Tenant),
    /// `kubectl replace`, which drops the provider's annotations and finalizer.
    Replace(Tenant),
    /// A GitOps tool sets the external name to the first that the object had.
    PutBackFirstName(Tenant),
    DeleteSecret(Tenant),
    /// A tenant copies parts of another's object onto its own.
    Forge {
        tenant: Tenant,
        victim: Tenant,
        annotations: bool,
        status: bool,
        attempt: bool,
    },
    /// A tenant's own proxy answers as the server, and says that a create made this resource.
    Impersonate {
        tenant: Tenant,
        resource: u8,
    },
    StrangerCreates {
        in_our_project: bool,
    },
    StrangerDeletes(u8),
    BackUpServer,
    RestoreServer,
    BackUpNamespace(Tenant),
    /// Without a stale owner, this is what Velero does.
    RestoreNamespace {
        tenant: Tenant,
        secret_comes_later: bool,
        stale_owner: bool,
    },
}

/// What goes wrong in one reconcile.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Faults {
    /// What happens at which of its writes, to either side.
    pub(super) fault: Option<(u8, Fault)>,
    /// Which of its reads from the server come from a replica that lags, one to a bit.
    pub(super) stale_reads: u8,
    /// Whether the cache still has the version before the last of the object and of its Secret.
    pub(super) stale_cache: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    KilledBefore,
    KilledAfter,
    /// The write takes effect, and its reply is lost.
    LostReply,
    /// It gets no reply, and takes effect later.
    Late,
}

fn faults() -> impl Strategy<Value = Faults> {
    let fault = select(&[Fault::KilledBefore, Fault::KilledAfter, Fault::LostReply, Fault::Late][..]);
    let parts = (proptest::option::of((0..6_u8, fault)), prop_oneof![Just(0), any::<u8>()], prop::bool::weighted(0.15));
    parts.prop_map(|(fault, stale_reads, stale_cache)| Faults { fault, stale_reads, stale_cache })
}

fn event() -> impl Strategy<Value = Event> {
    // The first tenant gets most of the events, so that its histories go deep.
    let (tenant, resource, flag) = (|| select(&[0, 0, 0, 1, 1, 2][..]), || 0..4_u8, any::<bool>);
    prop_oneof![
        14 => tenant().prop_map(|tenant| Event::Reconcile(tenant, Faults::default())),
        12 => (tenant(), faults()).prop_map(|(tenant, faults)| Event::Reconcile(tenant, faults)),
        5 => select(&[2, 35, 130, 400, 4000][..]).prop_map(|seconds| Event::Wait { seconds }),
        8 => tenant().prop_map(Event::Apply),
        3 => (tenant(), resource(), flag(), flag())
            .prop_map(|(tenant, resource, with_token, as_preview)| Event::Import { tenant, resource, with_token, as_preview }),
        1 => tenant().prop_map(Event::ImportMistyped),
        1 => tenant().prop_map(Event::EndPreview),
        2 => tenant().prop_map(Event::Delete),
        1 => tenant().prop_map(Event::AskForRotation),
        1 => tenant().prop_map(Event::Replace),
        1 => tenant().prop_map(Event::PutBackFirstName),
        1 => tenant().prop_map(Event::DeleteSecret),
        2 => (0..TENANTS, tenant(), flag(), flag(), flag()).prop_map(|(tenant, victim, annotations, status, attempt)| {
            Event::Forge { tenant, victim, annotations, status, attempt }
        }),
        1 => (0..TENANTS, resource()).prop_map(|(tenant, resource)| Event::Impersonate { tenant, resource }),
        4 => flag().prop_map(|in_our_project| Event::StrangerCreates { in_our_project }),
        2 => resource().prop_map(Event::StrangerDeletes),
        1 => Just(Event::BackUpServer),
        2 => Just(Event::RestoreServer),
        2 => tenant().prop_map(Event::BackUpNamespace),
        2 => (tenant(), flag(), flag()).prop_map(|(tenant, secret_comes_later, stale_owner)| {
            Event::RestoreNamespace { tenant, secret_comes_later, stale_owner }
        }),
    ]
}

pub(super) fn histories(has_successors: bool) -> impl Strategy<Value = History> {
    (any::<bool>(), vec(event(), 1..32)).prop_map(move |(chooses_names, events)| History {
        chooses_names: chooses_names && !has_successors,
        has_successors,
        events,
    })
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  The {} chooses names.", if self.chooses_names { "connector" } else { "server" })?;
        writeln!(f, "  Tokens {}.", if self.has_successors { "have successors" } else { "are reset" })?;
        self.events.iter().try_for_each(|event| match event {
            Event::Reconcile(tenant, faults) if *faults == Faults::default() => writeln!(f, "  Reconcile({tenant})"),
            _ => writeln!(f, "  {event:?}"),
        })
    }
}
