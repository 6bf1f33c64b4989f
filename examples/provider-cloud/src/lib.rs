//! A provider for an imaginary cloud. Its kinds show what the link shortener of the guide does not need.

mod bucket;
mod client;
mod key;
mod machine;

pub use self::{
    bucket::Bucket,
    client::{Client, Cloud},
    key::ApiKey,
    machine::Machine,
};

/// The provider, with all its kinds.
pub fn provider() -> longeron::Provider<Cloud> {
    longeron::Provider::new("cloud", "example.org", Cloud).serve(ApiKey).serve(Bucket).serve(Machine)
}
