mod model;

use longeron_kube::internal::cluster::merge;

use super::*;

#[test]
fn a_runner_keeps_the_role_and_the_parameters_that_are_stored() {
    for (pool, scope, owner, parameters) in [
        (json!({"projectId": 7, "tagList": []}), Scope::Project, "projectId=7", json!({"projectId": 7, "tagList": []})),
        (json!({"projectPath": "A/b"}), Scope::Project, r#"projectPath="a/b""#, json!({"projectPath": "a/b"})),
        (json!({"groupId": 7, "paused": true}), Scope::Group, "groupId=7", json!({"groupId": 7, "paused": true})),
        (json!({"groupPath": "A", "replicas": 1}), Scope::Group, r#"groupPath="a""#, json!({"groupPath": "a"})),
    ] {
        let found = runner_parameters(&Spec::deserialize(&pool).unwrap()).unwrap();
        let role = format!("runner-{}", &digest(owner.as_bytes())[..8]);
        assert_eq!((found.0, found.1, merge::stored(&found.2).unwrap()), (scope, role, parameters), "{pool}");
    }
    for pool in [json!({}), json!({"projectId": 7, "groupId": 7})] {
        assert!(runner_parameters(&Spec::deserialize(&pool).unwrap()).is_err(), "{pool}");
    }
}
