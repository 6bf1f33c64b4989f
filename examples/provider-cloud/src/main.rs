use std::process::ExitCode;

fn main() -> ExitCode {
    provider_cloud::provider().main()
}
