fn main() {
use longeron::{Inputs, Source};

let source = Source::Environment("TOKEN".into());
let inputs = Inputs::from_iter([(source.clone(), "\u{feff} abc\r\n".into())]);
assert_eq!(inputs.text(&source).unwrap(), "abc");
}
