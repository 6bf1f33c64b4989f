//! Serves GitLab's webhook for job events.
//!
//! An event only makes fleets read the job queue sooner. Nothing in it is believed.

use std::{
    convert::Infallible,
    io,
    net::{self, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::hints::{Hints, TokenDigest};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD: usize = 16 << 10;
const MAX_BODY: usize = 256 << 10;
/// GitLab itself gives up after this long.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Event {
    build_status: Option<String>,
}

/// Needs no runtime. As in Go, an unspecified IP means both families, or whichever the host has.
pub(crate) fn bind(address: SocketAddr) -> io::Result<net::TcpListener> {
    let both = address.ip().is_unspecified().then(|| SocketAddr::from((Ipv6Addr::UNSPECIFIED, address.port())));
    let listener = net::TcpListener::bind(&*Vec::from_iter(both.into_iter().chain([address])))?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// Answers one request on each connection, at any path, until it is dropped.
pub(crate) async fn serve(listener: net::TcpListener, hints: Arc<Hints>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    tracing::info!(address = %listener.local_addr()?, "Taking GitLab's job events");
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = connections.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely the process is out of file descriptors, which spinning would not cure.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let hints = hints.clone();
        tokio::spawn(async move {
            let service = service_fn(async |request| {
                let (status, text) = answer(&hints, request).await;
                let mut response = Response::new(format!("{text}\n"));
                *response.status_mut() = status;
                Ok::<_, Infallible>(response)
            });
            let mut server = http1::Builder::new();
            let served =
                server.keep_alive(false).max_buf_size(MAX_HEAD).serve_connection(TokioIo::new(stream), service);
            // A client that is slow or goes away loses only its hint.
            _ = timeout(TIMEOUT, served).await;
            drop(permit);
        });
    }
    Ok(())
}

async fn answer(hints: &Hints, request: Request<Incoming>) -> (StatusCode, &'static str) {
    if request.method() != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, "This address takes GitLab's job events, by POST.");
    }
    let token = request.headers().get("x-gitlab-token").map(|it| TokenDigest::of(it.as_bytes()));
    let Some(sender) = token.and_then(|token| hints.sender(token)) else {
        return (StatusCode::UNAUTHORIZED, "No autoscaled fleet has this secret token in its webhookSecretRef.");
    };
    // A long commit message can make an event larger than the limit. It may still be about a waiting job.
    let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
    let event = body.ok().and_then(|body| serde_json::from_slice::<Event>(&body.to_bytes()).ok());
    if event.and_then(|it| it.build_status).is_some_and(|status| status != "pending") {
        return (StatusCode::OK, "This job is not waiting.");
    }
    sender.send_replace(());
    (StatusCode::OK, "The job queue will be read.")
}
