fn main() {
use longeron_core::{Lifetime, Time};

let hour = |n: i64| Time::from_timestamp(n * 3600, 0).unwrap();
assert_eq!(Lifetime::new(hour(0), hour(3)).renewal(None).at, hour(2));
}
