//! Prints every GraphQL query that the client sends as JSON, for `hack/check-graphql`.

fn main() -> serde_json::Result<()> {
    serde_json::to_writer_pretty(std::io::stdout(), &gitlab_client::sample_queries())
}
