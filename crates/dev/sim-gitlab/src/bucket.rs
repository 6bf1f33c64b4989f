//! One S3 bucket for jobs' caches. It takes only URLs that were signed in advance, as the agent gives them to a job.

use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};

use crate::wire::{Reply, Request, http_date};
use crate::world::World;

/// The bucket's name, which is the first part of each object's path.
pub const BUCKET: &str = "ci-cache";
/// The ID of the only key that the bucket accepts.
pub const BUCKET_ACCESS_KEY: &str = "simulated-access-key";
/// That key.
pub const BUCKET_SECRET_KEY: &str = "simulated-secret-key";

pub(crate) fn handle(world: &mut World, key: &str, request: &Request) -> Reply {
    if is_signed(request) != Some(true) {
        return Reply::text(403, "SignatureDoesNotMatch");
    }
    let (now, objects) = (world.now(), &mut world.storage.objects);
    match (request.method.as_str(), objects.get(key)) {
        ("PUT", _) => {
            objects.insert(key.into(), (now, request.body.clone()));
            Reply::text(200, "")
        }
        ("GET" | "HEAD", Some((at, content))) => Reply::file(content.clone()).header("last-modified", http_date(*at)),
        _ => Reply::text(404, "NoSuchKey"),
    }
}

/// Checks AWS Signature Version 4. Returns `None` if a part of it is missing.
fn is_signed(request: &Request) -> Option<bool> {
    let parameter =
        |name| form_urlencoded::parse(request.query.as_bytes()).find(|(key, _)| key == name).map(|(_, it)| it);
    let (credential, names) = (parameter("X-Amz-Credential")?, parameter("X-Amz-SignedHeaders")?);
    let scope = credential.strip_prefix(BUCKET_ACCESS_KEY)?.strip_prefix('/')?;
    let mut query: Vec<_> = request.query.split('&').filter(|it| !it.starts_with("X-Amz-Signature=")).collect();
    query.sort_by_key(|pair| pair.split('=').next());
    let headers: String =
        names.split(';').map(|name| Some(format!("{name}:{}\n", request.header(name)?))).collect::<Option<_>>()?;
    let canonical =
        [request.method.as_str(), &request.path, &query.join("&"), &headers, &names, "UNSIGNED-PAYLOAD"].join("\n");
    let text = format!("AWS4-HMAC-SHA256\n{}\n{scope}\n{:x}", parameter("X-Amz-Date")?, Sha256::digest(canonical));
    let sign = |key: &[u8], text: &str| {
        Some(Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(text).finalize().into_bytes())
    };
    let first = format!("AWS4{BUCKET_SECRET_KEY}").into_bytes();
    let key = scope.split('/').try_fold(first, |key, part| Some(sign(&key, part)?.to_vec()))?;
    Some(format!("{:x}", sign(&key, &text)?) == parameter("X-Amz-Signature")?)
}
