/// A check that the API server makes on `spec.forProvider`, so that `kubectl apply` reports a mistake at once.
///
/// Fields are named by their paths in JSON, such as `disk.size`, which cannot pass through a list. A field that a
/// [reference](crate::Reference) names counts as set. A stored object that already breaks a rule can still be edited and
/// deleted. For ranges, lengths and patterns, use schemars' own attributes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Rule {
    /// Once the external resource exists, a value of this field can be neither changed nor removed.
    Immutable(&'static str),
    /// One of these fields is set, and no more.
    ExactlyOneOf(&'static [&'static str]),
    /// No two of these fields are set.
    AtMostOneOf(&'static [&'static str]),
    /// If the first field is set, so is the second.
    Requires(&'static str, &'static str),
    /// This text has at most so many bytes in UTF-8.
    MaxBytes(&'static str, usize),
}
