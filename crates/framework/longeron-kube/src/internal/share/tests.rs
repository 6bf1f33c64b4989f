use clap::Parser;
use serde_json::json;

use super::*;
use crate::internal::flags::CommonFlags;

fn parse(flags: &[&str]) -> Result<CommonFlags, clap::Error> {
    CommonFlags::try_parse_from([""].iter().chain(flags))
}

fn share(flags: &[&str]) -> Share {
    parse(flags).unwrap().share
}

#[test]
fn every_spelling_of_a_share_has_the_same_lease() {
    let spellings: [(&str, &[&[&str]]); 4] = [
        (
            "--namespaces='a,b'",
            &[&["--namespaces= b, a,,a,"], &["--namespaces=a b"], &["--namespaces=b", "--namespaces=a"]],
        ),
        ("--namespaces='!a,!b'", &[&["--namespaces=!b, !a"]]),
        ("--selector='a=1,!b'", &[&["--selector= !b , a == 1,"], &["--selector=a in (1, 1,)", "--selector=!b"]]),
        (
            "--namespaces='a' --selector='a!=1,a!=2,e.org/b in (x,y)'",
            &[&["--selector=e.org/b in(y,x),a notin (2,1)", "--namespaces=a"]],
        ),
    ];
    let mut leases = std::collections::BTreeSet::from([share(&[]).lease("whole")]);
    for (canonical, all) in spellings {
        all.iter().for_each(|flags| assert_eq!(share(flags).to_string(), canonical));
        assert!(leases.insert(share(all[0]).lease("whole")));
    }
    assert_eq!(share(&[]).lease("whole"), "whole");
    assert_eq!(share(&["--namespaces=a,b"]).lease("whole"), "whole-9e7a555f437f451e");
}

#[test]
fn a_wrong_value_is_refused_with_its_fix() {
    let cases: [(&[&str], &str); 12] = [
        (&["--namespaces="], "leave the flag out"),
        (&["--namespaces=Team_A"], "lower-case letters"),
        (&["--namespaces=team-*"], "list each namespace"),
        (&["--namespaces=a,!b"], "cannot be mixed"),
        (&["--namespaces=a", "--namespaces=!b"], "cannot be mixed"),
        (&["--selector= ,"], "leave the flag out"),
        (&["--selector=a:b"], "KEY=VALUE"),
        (&["--selector=a in (b"], "KEY in (A,B)"),
        (&["--selector=a in ()"], "KEY in (A,B)"),
        (&["--selector=a=b c"], "not a label's value"),
        (&["--selector=a=1,a=2"], "a in (A,B)"),
        (&["--selector=a", "--selector=!a"], "no object can meet"),
    ];
    for (flags, fix) in cases {
        let error = parse(flags).unwrap_err().to_string();
        assert!(error.contains(fix) && error.contains(flags[0].split('=').next().unwrap()), "{error}");
    }
}

#[test]
fn a_share_and_the_rest_cover_each_object_once() {
    let pairs = [("--namespaces=a,b", "--namespaces=!a,!b"), ("--selector=s in (1,2)", "--selector=s notin (1,2)")];
    for (own, rest) in pairs {
        for (object, is_own) in [
            (json!({"namespace": "a", "labels": {"s": "1"}}), true),
            (json!({"namespace": "c", "labels": {"s": "3"}}), false),
            (json!({}), false),
        ] {
            let meta = serde_json::from_value(object).unwrap();
            assert_eq!([own, rest].map(|flag| share(&[flag]).contains(&meta)), [is_own, !is_own], "{own} {meta:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_share_repeats_a_finding_only_after_the_sync_interval() {
    for (flags, repeats) in [(&[][..], true), (&["--selector=a"], false)] {
        let flags = parse(flags).unwrap();
        let reports = Reports::new(&flags);
        reports.record(&1, "broken".into());
        assert_eq!((reports.is_due(&1, "broken"), reports.is_due(&1, "works")), (repeats, true));
        tokio::time::advance(flags.sync).await;
        assert!(reports.is_due(&1, "broken"));
    }
}

#[test]
fn fuzz_a_share_has_a_valid_lease_name() {
    fuzz::text(&["a,b\nshard in (a, b),!x", "!a, !b\na.io/k!=v,k==1"], |text| {
        let (namespaces, selector) = text.split_once('\n').unwrap_or((text, "a"));
        let Ok(share) = Share::new(Some(namespaces), Some(selector)) else { return };
        assert!(crate::internal::cluster::is_name(&share.lease("whole")));
    });
}
