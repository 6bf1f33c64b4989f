//! What the unit tests share.

use std::convert::Infallible;

use longeron_kube::internal::cluster::{Api, Gone, Key, Live, Object};
use serde_json::{Value, json};

pub(crate) fn object(json: Value) -> Object {
    Object::parse(&json.to_string()).unwrap()
}

/// The evidence that an API server gives for a missing object.
pub(crate) async fn gone(name: &str) -> Gone {
    let status = json!({"code": 404, "reason": "NotFound", "details": {"name": name, "kind": "jars"}});
    let reply = http::Response::builder().status(404).body(status.to_string()).unwrap();
    let server = tower::service_fn(move |_| std::future::ready(Ok::<_, Infallible>(reply.clone())));
    match Api::core(&kube::Client::new(server, "default"), "Jar").lookup(&Key::new(None, name)).await.unwrap() {
        Live::Gone(gone) => gone,
        Live::Found(_) => unreachable!("the server has no objects"),
    }
}
