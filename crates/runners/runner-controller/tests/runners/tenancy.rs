//! A pool acts only with the credentials that its own namespace may use.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sim_gitlab::PROJECT_ID;

use crate::{pool::Pool, stack::Stack, team::Team};

#[tokio::test]
async fn a_pool_cannot_use_another_namespaces_config_nor_a_cluster_wide_one_by_its_name_alone() -> Result<()> {
    let stack = Stack::shared().await?;
    let (others, name) = (Team::without_config(stack).await?, "not-ours");
    let mut config = others.config(name);
    stack.apply(&config).await?;
    (config["kind"], config["metadata"]) = (json!("ClusterProviderConfig"), json!({"name": name}));
    stack.apply(&config).await?;

    let pool = Pool::new(stack, &Team::new(stack).await?, "build");
    for (field, value) in [
        ("providerConfigRef", json!({"kind": "ProviderConfig", "namespace": others.namespace, "name": name})),
        ("claimRef", json!({"namespace": others.namespace, "name": "theirs"})),
        ("resourceRefs", json!([{"namespace": others.namespace, "name": "theirs"}])),
    ] {
        let refusal = pool.apply(json!({"projectId": PROJECT_ID, field: value})).await.err();
        let refusal = refusal.with_context(|| format!("a claim may set {field}"))?;
        ensure!(refusal.to_string().contains(field), "{refusal}");
    }

    pool.apply(json!({"projectId": PROJECT_ID, "providerConfigName": name})).await?;
    stack.condition(&pool.claim, "RunnerReady", "False", name).await?;
    let configs: Vec<_> = pool.runners().await?.iter().map(|it| it["spec"]["providerConfigRef"].clone()).collect();
    assert_eq!(configs, [json!({"kind": "ProviderConfig", "name": name})]);
    // Nor does it fall back on the namespace's default.
    assert_eq!((others.gitlab.runner_count(), pool.team.gitlab.runner_count()), (0, 0));
    pool.finish().await
}
