//! Frozen code that users of the first release could have written. It is compiled and never run. See README.md.
#![allow(dead_code, deprecated, unused, clippy::all, reason = "the code is frozen, and only has to compile")]

#[rustfmt::skip]
mod examples {
    mod embedded;
    mod provider_links;
    mod provider_links_test;
}

#[rustfmt::skip]
mod rustdoc {
    mod connector_bootstrap;
    mod gitlab_client;
    mod longeron_claim;
    mod longeron_core_error;
    mod longeron_core;
    mod longeron_core_renewal;
    mod longeron_kube;
    mod longeron_testkit_conformance;
    mod longeron_testkit;
    mod longeron_xpkg;
    mod longeron_connector_connect;
    mod longeron;
    mod longeron_options;
    mod sim_gitlab;
}
