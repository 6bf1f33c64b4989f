//! What the proxies share. Each serves plain HTTP, and forwards through a client that adds the credentials.

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use serde_json::json;

use crate::Identity;

pub(crate) type Reply = Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

/// A kubeconfig for the proxy at `url`, which acts as `identity`.
pub(crate) fn kubeconfig_for(url: &str, identity: &Identity) -> String {
    let contents = json!({
        "current-context": "proxy",
        "clusters": [{"name": "proxy", "cluster": {"server": url}}],
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "namespace": identity.namespace()}}],
    });
    contents.to_string()
}

/// Reads a request to its end, and makes it fit to forward.
pub(crate) async fn buffered(request: Request<Incoming>) -> Result<Request<Bytes>> {
    let (mut parts, body) = request.into_parts();
    parts.headers.remove(header::HOST);
    Ok(Request::from_parts(parts, body.collect().await?.to_bytes()))
}

pub(crate) async fn forward(upstream: &kube::Client, request: Request<Bytes>) -> Result<Reply> {
    let reply = upstream.send(request.map(Into::into)).await?;
    Ok(reply.map(|body| body.map_err(Into::into).boxed_unsync()))
}

pub(crate) fn whole(bytes: Bytes) -> UnsyncBoxBody<Bytes, anyhow::Error> {
    Full::new(bytes).map_err(Into::into).boxed_unsync()
}
