use std::path::Path;

use clap::error::ErrorKind;

use super::*;

fn command(line: &str, variables: &[(&str, &str)]) -> Result<(Options, Option<Command>), clap::Error> {
    let args = ["provider-toy"].into_iter().chain(line.split_whitespace()).map(Into::into);
    parse("toy", Some("1.2.3"), &[], args, |name| {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into())
    })
}

fn run(line: &str, variables: &[(&str, &str)]) -> Options {
    match command(line, variables) {
        Ok((options, None)) => options,
        other => panic!("{line}: {other:?}"),
    }
}

#[test]
fn the_defaults_are_the_documented_ones() {
    let typed = "--no-debug --sync=1h --poll=1m --no-leader-election --lease-duration=30s --max-reconcile-rate=10 \
                 --enable-management-policies --metrics-bind-address=:8080 --poll-state-metric=5s --retry=1s \
                 --creation-grace=70s --search-window=90s --call-timeout=1m --no-trust-namespaced-configs";
    assert!(!run("--no-enable-management-policies", &[]).management_policies);
    for line in ["", typed] {
        assert_eq!(format!("{:?}", run(line, &[])), format!("{:?}", Options::default()));
    }
}

#[test]
fn each_flag_sets_its_own_field() {
    let o = run(
        "-dl -s 1s --poll=2s --poll-state-metric 3s --retry 4s --creation-grace 5s --search-window 6s \
         --call-timeout 7s --lease-duration 1m8s --max-reconcile-rate 9 --trust-namespaced-configs \
         --namespaces b --namespaces a --selector !c",
        &[],
    );
    let durations = [
        o.sync,
        o.poll,
        o.poll_state_metric,
        o.retry,
        o.creation_grace,
        o.search_window,
        o.call_timeout,
        o.lease_duration,
    ];
    assert_eq!(durations.map(|duration| duration.as_secs()), [1, 2, 3, 4, 5, 6, 7, 68]);
    assert_eq!(o.max_reconcile_rate, 9);
    assert_eq!(o.common().share, Share::new(Some("a,b"), Some("!c")).unwrap());
    assert!(o.debug && o.leader_election && o.trust_namespaced_configs);
}

#[test]
fn the_last_spelling_of_a_switch_wins_and_beats_its_variable() {
    for (line, variable, expected) in [
        ("--debug", "", true),
        ("--debug=false", "true", false),
        ("--no-debug", "true", false),
        ("--debug --no-debug", "", false),
        ("--no-debug --debug", "", true),
        ("--debug --debug=0", "", false),
        ("--debug", "nonsense", true),
        ("", "T", true),
        ("", "FALSE", false),
        ("", "", false),
    ] {
        assert_eq!(run(line, &[("PROVIDER_TOY_DEBUG", variable)]).debug, expected, "{line:?} {variable:?}");
    }
}

#[test]
fn variables_are_named_as_for_a_provider_in_go() {
    let options = run(
        "",
        &[
            ("LEADER_ELECTION", "1"),
            ("ENABLE_MANAGEMENT_POLICIES", "false"),
            ("PROVIDER_TOY_MAX_RECONCILE_RATE", "3"),
            ("CROSSPLANE_TOY_PROVIDER_MAX_RECONCILE_RATE", "4"),
            ("PROVIDER_TOY_POLL", ""),
            ("CROSSPLANE_TOY_PROVIDER_POLL", "5s"),
            ("PROVIDER_TOY_NAMESPACES", "a, b"),
        ],
    );
    assert!(options.leader_election && !options.management_policies);
    assert_eq!((options.max_reconcile_rate, options.poll.as_secs()), (3, 5));
    assert_eq!(options.share, Share::new(Some("a,b"), None).unwrap());
}

#[test]
fn a_wrong_value_is_refused_with_the_name_of_its_flag_or_variable() {
    let too_long = "a".repeat(51);
    for (flag, values) in [
        ("--poll", &["", "0", "0s", "-5s", "5", "1d", "99999999999999999999h"][..]),
        ("--max-reconcile-rate", &["0", "-1", "1.5", "99999999"]),
        ("--metrics-bind-address", &["", "8080", ":http", ":65536", "127.0.0.1"]),
        ("--api-domain", &["", "Example.org", "a..b", "-a.org", "a_b.org", "a.org.", &too_long]),
        ("--debug", &["yes"]),
    ] {
        for value in values {
            let error = command(&format!("{flag}={value}"), &[]).unwrap_err().to_string();
            assert!(error.contains(&format!("for '{flag}")), "{error}");
        }
    }
    assert!(command("--poll -5s", &[]).unwrap_err().to_string().contains("for '--poll "));
    assert!(command("", &[("LEADER_ELECTION", "yes")]).unwrap_err().to_string().contains("LEADER_ELECTION"));
}

#[test]
fn a_very_long_duration_counts_as_a_year() {
    assert_eq!(run("--sync 1000000000000h", &[]).sync, Duration::from_hours(365 * 24));
}

#[test]
fn the_metrics_address_takes_gos_forms() {
    for (text, expected) in [
        ("0", None),
        (":9090", Some("0.0.0.0:9090")),
        ("127.0.0.1:0", Some("127.0.0.1:0")),
        ("localhost:81", Some("127.0.0.1:81")),
        ("[::1]:81", Some("[::1]:81")),
    ] {
        let address = run(&format!("--metrics-bind-address {text}"), &[]).metrics_bind_address;
        assert_eq!(address.map(|address| address.to_string()).as_deref(), expected);
    }
}

#[test]
fn crds_takes_the_domain_from_either_side_or_the_environment() {
    for (line, variable, output) in [
        ("crds --api-domain a.org --output out", "", Some("out")),
        ("--api-domain a.org --debug crds", "b.org", None),
        ("crds", "a.org", None),
    ] {
        let Ok((options, Some(Command::Crds { output: directory }))) =
            command(line, &[("PROVIDER_TOY_API_DOMAIN", variable)])
        else {
            panic!("{line}");
        };
        assert_eq!((options.api_domain.as_deref(), directory.as_deref()), (Some("a.org"), output.map(Path::new)));
    }
}

#[test]
fn help_and_version_name_the_provider() {
    let (help, version) = (command("--help", &[]).unwrap_err(), command("--version", &[]).unwrap_err());
    assert_eq!((help.kind(), version.kind()), (ErrorKind::DisplayHelp, ErrorKind::DisplayVersion));
    assert!(help.to_string().contains("[env: PROVIDER_TOY_POLL] [default: 1m]"), "{help}");
    assert!(version.to_string().starts_with("provider-toy "));
}
