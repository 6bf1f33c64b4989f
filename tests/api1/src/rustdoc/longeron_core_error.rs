fn main() {
use anyhow::anyhow;
use longeron_core::ErrorClass;

let error = ErrorClass::Rejected.wrap(anyhow!("403 Forbidden")).context("cannot create the bucket");
assert_eq!(ErrorClass::of(&error), ErrorClass::Rejected);
assert_eq!(format!("{error:#}"), "cannot create the bucket: 403 Forbidden");
assert_eq!(ErrorClass::of(&anyhow!("timed out")), ErrorClass::Unknown);
}
