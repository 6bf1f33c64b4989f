fn main() {
use std::time::Duration;

let mut options = longeron::Options::default();
options.poll = Duration::from_secs(10);
options.metrics_bind_address = None;
}
