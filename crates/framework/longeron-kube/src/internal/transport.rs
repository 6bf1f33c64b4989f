//! Rids a client's pool of connections that have gone silent.
//!
//! When a load balancer fails, its idle connections look as good as ever, and each would swallow one request until that
//! request's deadline. client-go finds them with HTTP/2 pings. kube speaks HTTP/1.1 and has no way to empty its pool,
//! and the client may be one that the user built. But the pool opens a connection only when it has no idle one, and
//! closes one whose request is abandoned. So cheap requests, sent until one is answered, use up the dead connections.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use http::{Request, Uri};
use kube::client::Body;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

/// How long a request waits for its reply to begin before the pool is suspected.
const STALL: Duration = Duration::from_secs(2);
/// How many probes each round adds. If the server is only slow to serve the request that stalled, the first is enough.
const ROUNDS: [u32; 8] = [1, 0, 2, 4, 8, 16, 32, 64];
const ROUND: Duration = Duration::from_millis(250);
/// The rest after a purge, for each probe that it sent. It limits the load on a server that is slow to answer anything.
const REST: Duration = Duration::from_millis(250);

/// Wraps `client`, so that a request that stalls has the pool purged. That request itself waits for its own deadline.
pub(super) fn purging(client: kube::Client) -> kube::Client {
    let (namespace, valid_until) = (client.default_namespace().to_owned(), *client.valid_until());
    let stalled = Arc::new(Notify::new());
    let purger = AbortOnDropHandle::new(tokio::spawn(purge_on_request(client.clone(), stalled.clone())));
    let shared = Arc::new((client, stalled, purger));
    let service = tower::service_fn(move |request: Request<Body>| {
        let shared = shared.clone();
        async move {
            let (client, stalled, _) = &*shared;
            let mut reply = pin!(client.send(request));
            if let Ok(reply) = timeout(STALL, &mut reply).await {
                return reply;
            }
            stalled.notify_one();
            reply.await
        }
    });
    kube::Client::new(service, namespace).with_valid_until(valid_until)
}

async fn purge_on_request(client: kube::Client, stalled: Arc<Notify>) {
    loop {
        stalled.notified().await;
        let probes = purge(&client).await;
        debug!(probes, "Checked the idle connections to the API server");
        sleep(REST * probes).await;
    }
}

/// Sends probes until one ends, and abandons the others. Returns how many it sent.
async fn purge(client: &kube::Client) -> u32 {
    let (mut probes, mut sent) = (FuturesUnordered::new(), 0);
    for count in ROUNDS {
        probes.extend((0..count).map(|_| probe(client)));
        sent += count;
        if timeout(ROUND, probes.next()).await.is_ok() {
            break;
        }
    }
    sent
}

/// Any outcome will do, even a refusal. Priority and fairness never queues this path.
async fn probe(client: &kube::Client) {
    let mut request = Request::new(Vec::new());
    *request.uri_mut() = Uri::from_static("/livez?exclude=etcd");
    _ = client.request_text(request).await;
}
