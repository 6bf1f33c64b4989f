use super::*;
use crate::testing::object;

fn crd(kind: &str, metadata: Value, difference: Value) -> Option<Object> {
    let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": {"size": {"maximum": 10}}}}}});
    let versions = [json!({"name": "v1", "served": true, "storage": true, "schema": schema})];
    let plural = format!("{}s", kind.to_lowercase());
    let mut crd = json!({
        "metadata": {"name": format!("{plural}.e.org")},
        "spec": {"group": "e.org", "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": versions},
    });
    merge::extend(&mut crd, json!({"metadata": metadata, "spec": difference}));
    Some(object(crd))
}

fn composite(difference: Value) -> Option<Object> {
    crd("XDb", json!({}), difference)
}

fn claim(offer: &str, composite: &str, difference: Value) -> Option<Object> {
    crd("Db", json!({"annotations": {keys::OFFER: offer, keys::OFFERED: composite}}), difference)
}

fn plan_with(change: impl FnOnce(&mut Observation)) -> Plan {
    let offer = Meta { name: "dbs".into(), finalizers: vec![keys::OFFER_FINALIZER.into()], ..Meta::default() };
    let names = json!({"kind": "Db", "plural": "dbs"});
    let spec = json!({"compositeRef": {"apiVersion": "e.org/v1", "kind": "XDb"}, "claimNames": names});
    let mut observed = Observation {
        offer: &offer,
        spec: &serde_json::from_value(spec).unwrap(),
        claim_crd: claim("dbs", "xdbs.e.org", json!({})),
        other_offer: None,
        composite_crd: composite(json!({})),
        xrd: Xrd::default(),
    };
    change(&mut observed);
    plan(&observed).unwrap()
}

#[test]
fn an_offer_binds_only_for_a_valid_composite_and_a_crd_of_its_own() {
    fn version(name: &str) -> Value {
        json!({"versions": [{"name": name, "served": true, "storage": true}]})
    }
    fn xrd(plural: &str) -> Xrd {
        serde_json::from_value(json!({"claimNames": {"kind": "Db", "plural": plural}})).unwrap()
    }
    type Case = (&'static str, fn(&mut Observation), &'static str);
    let cases: [Case; 12] = [
        ("a new offer creates its CRD", |it| it.claim_crd = None, "bind"),
        ("an offer manages the CRD that it made", |_| {}, "bind, own"),
        (
            "the CRD of a deleted offer is adopted",
            |it| it.claim_crd = claim("old", "xdbs.e.org", json!({})),
            "bind, own",
        ),
        ("the CRD of a live offer is not", |it| it.other_offer = Some("old".into()), "NameTaken"),
        ("a CRD that no offer made is left alone", |it| it.claim_crd = crd("Db", json!({}), json!({})), "NameTaken"),
        ("so is a CRD for another composite", |it| it.claim_crd = claim("dbs", "ys.e.org", json!({})), "NameTaken"),
        ("claims outlive the composite's CRD", |it| it.composite_crd = None, "CompositeNotFound, refuse, own"),
        (
            "a composite must be cluster-scoped",
            |it| it.composite_crd = composite(json!({"scope": "Namespaced"})),
            "InvalidComposite, refuse, own",
        ),
        (
            "the version must be served",
            |it| it.composite_crd = composite(version("v2")),
            "InvalidComposite, refuse, own",
        ),
        (
            "claims cannot follow a webhook's conversion",
            |it| {
                it.composite_crd = composite(json!({"conversion": {"strategy": "Webhook"}}));
                it.claim_crd = claim("dbs", "xdbs.e.org", version("v0"));
            },
            "InvalidComposite, refuse, own",
        ),
        ("Crossplane's claim of the same name wins", |it| it.xrd = xrd("dbs"), "OfferedByCrossplane, defer"),
        ("existing claims of another name stay ours", |it| it.xrd = xrd("others"), "bind, own"),
    ];
    for (rule, change, expected) in cases {
        let plan = plan_with(change);
        let mode = plan.config.map(|it| match it.mode {
            Mode::Bind => "bind",
            Mode::Refuse(_) => "refuse",
            Mode::DeferToCrossplane => "defer",
        });
        let parts = [plan.not_ready.as_ref().map(|it| &*it.reason), mode, plan.owns_crd.then_some("own")];
        assert_eq!(parts.into_iter().flatten().collect::<Vec<_>>().join(", "), expected, "{rule}");
        assert_eq!(plan.crd.is_some(), mode == Some("bind"), "{rule}");
    }
}

#[test]
fn a_crd_that_is_up_to_date_is_patched_only_to_refuse_new_claims() {
    let wanted = plan_with(|_| {}).crd.unwrap();
    // The API server writes whole numbers without a fraction.
    let stored = Object::parse(&json!(wanted).to_string().replace("10.0", "10")).unwrap();
    assert_eq!(crd_patch(&stored, Some(&wanted), false).unwrap(), None);
    let closed = crd_patch(&stored, None, true).unwrap().unwrap();
    let rules = &closed["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"];
    assert_eq!((&rules[0]["rule"], &rules[0]["optionalOldSelf"]), (&json!("oldSelf.hasValue()"), &json!(true)));
}
