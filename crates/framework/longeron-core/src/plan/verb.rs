/// What a [`Step`](super::Step) does, without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "described in `Step`")]
pub enum Verb {
    ResolveReferences,
    Connect,
    Locate,
    TrackUsage,
    ReadSecret,
    Observe,
    Search,
    SetRecord,
    SaveRecord,
    PatchMetadata,
    Adopt,
    DeleteDuplicate,
    Create,
    RotateToken,
    Publish,
    RemoveMarker,
    LateInitialize,
    Update,
    Delete,
    HandOver,
    TakeOver,
    Finalize,
    Finish,
}
