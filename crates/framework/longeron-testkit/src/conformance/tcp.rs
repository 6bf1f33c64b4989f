//! The fault proxy for a service that does not speak HTTP, such as a database.
//!
//! It takes whatever the client sends at once for one request, and what the server then sends for the reply.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::oneshot,
    time::timeout,
};

use super::{
    disruption::{Server, Writer},
    proxy::{HeldWrite, Interceptor},
};

const MAX_REQUEST: usize = 1 << 16;
const REPLY_DEADLINE: Duration = Duration::from_secs(30);
/// A reply has ended once the server has been silent for this long.
const END_OF_REPLY: Duration = Duration::from_millis(50);

/// Names a request if it is a write.
pub(super) type WriteLabel = fn(&[u8]) -> Option<String>;

#[derive(Clone)]
pub(super) struct TcpRoute {
    pub(super) writer: Writer,
    pub(super) upstream: SocketAddr,
    pub(super) write_label: WriteLabel,
    pub(super) interceptor: Arc<Interceptor>,
}

/// A request that the server has not seen. Dropping it closes both connections.
pub(super) struct HeldRequest {
    request: Vec<u8>,
    server: TcpStream,
    reply: Vec<u8>,
    /// Takes the server's connection and its reply back. Dropping it closes the client's connection.
    resume: Option<oneshot::Sender<(TcpStream, Vec<u8>)>>,
}

impl TcpRoute {
    pub(super) async fn serve(self, mut client: TcpStream) -> Result<()> {
        let mut server = TcpStream::connect(self.upstream).await?;
        server.set_nodelay(true)?;
        let (mut request, mut reply) = (vec![0; MAX_REQUEST], vec![0; MAX_REQUEST]);
        loop {
            let request = tokio::select! {
                count = client.read(&mut request) => &request[..count?],
                count = server.read(&mut reply) => match count? {
                    0 => return Ok(()),
                    count => {
                        client.write_all(&reply[..count]).await?;
                        continue;
                    }
                },
            };
            if request.is_empty() {
                return Ok(());
            }
            let label = (self.write_label)(request);
            let Some(run) = label.and_then(|label| self.interceptor.record(self.writer, Server::External, label))
            else {
                server.write_all(request).await?;
                continue;
            };
            let (resume, resumed) = oneshot::channel();
            _ = run.send(HeldWrite::Tcp(HeldRequest {
                request: request.into(),
                server,
                reply: Vec::new(),
                resume: Some(resume),
            }));
            let (connection, reply) = resumed.await?;
            client.write_all(&reply).await?;
            server = connection;
        }
    }
}

impl HeldRequest {
    pub(super) async fn commit(&mut self) -> Result<()> {
        self.server.write_all(&self.request).await?;
        timeout(REPLY_DEADLINE, self.server.read_buf(&mut self.reply))
            .await
            .context("the service does not reply")??;
        while let Ok(Ok(1..)) = timeout(END_OF_REPLY, self.server.read_buf(&mut self.reply)).await {}
        Ok(())
    }

    pub(super) fn reply(self) {
        // The controller may have given up by now.
        _ = self.resume.map(|resume| resume.send((self.server, self.reply)));
    }

    /// Only the service could word a refusal, so the client's connection is closed.
    pub(super) fn refuse(&mut self) {
        self.resume = None;
    }
}
