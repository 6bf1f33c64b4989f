use sim_gitlab::{Fault, Owner, PROJECT_ID, Sim};

#[tokio::main] async fn main() -> anyhow::Result<()> {
let sim = Sim::start().await?;
// The next runner is created, but its ID and token never reach the client.
sim.inject(Fault::on("POST", "/api/v4/user/runners").times(1).commit_then_drop());

let runner = sim.add_runner(Some(Owner::Project(PROJECT_ID)));
assert_eq!(sim.accepts(&runner.token), Some(runner.id));
Ok(()) }
