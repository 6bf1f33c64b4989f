//! Writing the connection Secret of a kind that has no token.

use longeron_core::{ConnectionDetails, plan::Present};

use crate::fixture::{Fixture, Next};

fn size(value: &str) -> ConnectionDetails {
    ConnectionDetails::new().with("size", value)
}

#[test]
#[rustfmt::skip]
fn the_secret_has_the_latest_details_when_the_reconcile_ends() {
    let new = || Fixture::importing().with(|it| it.spec_info.token = None).showing(|it| it.details = size("1"));
    let published = || new().after(0).with(|it| it.secret_writes = 0);
    let updated_to = |value, fixture: Fixture| {
        fixture.drifted().with(|it| it.after_update = Some(Present { details: size(value), ..Present::default() }))
    };
    for (rule, mut fixture, expected, writes) in [
        ("details are published", new(), "1", 1),
        ("the same details are not written again", published(), "1", 0),
        ("details that an update changes are published", updated_to("2", published()), "2", 1),
        ("even after an earlier write in that reconcile", updated_to("2", new()), "2", 2),
        ("an update that changes no detail adds no write", updated_to("1", new()), "1", 1),
    ] {
        assert_eq!(fixture.next(100), Next::Idle, "{rule}");
        let published = fixture.secret.as_ref().and_then(|secret| str::from_utf8(secret.data.get("size")?).ok());
        assert_eq!((published, fixture.secret_writes), (Some(expected), writes), "{rule}");
    }
}
