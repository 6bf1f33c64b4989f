use gitlab_client::{Clients, Credential, Options, Server, TokenKind};

fn main() -> anyhow::Result<()> {
let server = Server::parse("https://example.com/gitlab/api/v4/")?;
let credential = Credential::new(TokenKind::Personal, "glpat-example")?;
let client = Clients::default().connect(server, credential, &Options::default())?;
assert_eq!(client.server().as_str(), "https://example.com/gitlab");
Ok(()) }
