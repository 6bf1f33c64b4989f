//! Limits the size of each reply from an API server that is not our own.

use http::Request;
use http_body_util::Limited;
use kube::client::Body;

/// Wraps `client`, so that a reply of more than `bytes` is an error. It cannot be used for watches.
pub fn limited(client: kube::Client, bytes: usize) -> kube::Client {
    let (namespace, valid_until) = (client.default_namespace().to_owned(), *client.valid_until());
    let service = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move { client.send(request).await.map(|reply| reply.map(|body| Limited::new(body, bytes))) }
    });
    kube::Client::new(service, namespace).with_valid_until(valid_until)
}

/// Whether a request through such a client failed for the size of its reply.
pub fn is_exceeded(error: &kube::Error) -> bool {
    let first: &(dyn std::error::Error + 'static) = error;
    std::iter::successors(Some(first), |error| error.source()).any(|it| it.is::<http_body_util::LengthLimitError>())
}
