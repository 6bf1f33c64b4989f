//! Edits, faults and kills, all at once. Each draws from its own generator, so timing does not change the choices.

use std::{cell::Cell, collections::VecDeque, time::Duration};

use anyhow::{Context, Result};
use fastrand::Rng;
use sim_gitlab::Sim;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    PROGRESS,
    edits::Edit,
    faults::{self, Traffic},
    fleet::Fleet,
    provider::Provider,
};

pub(crate) const TOKEN_LIFE: Duration = Duration::from_secs(60);
/// One token in ten gets this life. The next renewal would otherwise mend every dead token that the provider missed.
const LONG_TOKEN_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

const EDIT_INTERVAL: Duration = Duration::from_millis(200);
const FAULT_INTERVAL: Duration = Duration::from_millis(500);
/// Older faults are withdrawn, or those on rare requests would pile up until none got through.
const FAULTS_IN_FORCE: usize = 6;

/// What was done.
pub(crate) struct Tally {
    pub(crate) edits: Vec<(&'static str, usize)>,
    pub(crate) kills: usize,
    pub(crate) traffic: Traffic,
}

struct Chaos<'a> {
    gitlab: &'a Sim,
    start: Instant,
    end: Instant,
    edits: [Cell<usize>; Edit::ALL.len()],
    kills: Cell<usize>,
}

/// Returns with the provider running, and no fault in force.
pub(crate) async fn run(
    fleet: &mut Fleet<'_>,
    provider: &mut Provider<'_>,
    duration: Duration,
    seed: u64,
) -> Result<Tally> {
    let (gitlab, start, mut rng) = (&fleet.world.gitlab, Instant::now(), Rng::with_seed(seed));
    let chaos = Chaos { gitlab, start, end: start + duration, edits: Default::default(), kills: Cell::new(0) };
    tokio::try_join!(
        chaos.disturb_gitlab(rng.fork()),
        chaos.edit(fleet, rng.fork()),
        chaos.kill(provider, rng.fork()),
        chaos.show_progress(),
    )?;
    let edits = Edit::ALL.iter().zip(&chaos.edits).map(|((_, name), count)| (*name, count.get())).collect();
    Ok(Tally { edits, kills: chaos.kills.get(), traffic: Traffic::of(gitlab) })
}

impl Chaos<'_> {
    /// Waits, and says whether the chaos is still on.
    async fn pause(&self, wait: Duration) -> bool {
        sleep_until(self.end.min(Instant::now() + wait)).await;
        Instant::now() < self.end
    }

    async fn edit(&self, fleet: &mut Fleet<'_>, mut rng: Rng) -> Result<()> {
        let (mut serial, mut target) = (0, 0);
        while self.pause(EDIT_INTERVAL).await {
            serial += 1;
            // Staying with one runner lands an edit in the middle of the provider's answer to the last.
            if rng.u8(..3) > 0 {
                target = rng.usize(..fleet.members.len());
            }
            let choice = rng.usize(..Edit::ALL.len());
            let (edit, member) = (Edit::ALL[choice].0, &mut fleet.members[target]);
            let done = edit.perform(fleet.world, member, serial).await;
            if done.with_context(|| format!("cannot do {edit:?} to {}", member.name))? {
                self.edits[choice].update(|count| count + 1);
            }
            if serial.is_multiple_of(5) {
                fleet.refill().await?;
            }
        }
        Ok(())
    }

    async fn disturb_gitlab(&self, mut rng: Rng) -> Result<()> {
        let mut in_force = VecDeque::new();
        self.gitlab.set_token_lifetime(Some(TOKEN_LIFE));
        while self.pause(FAULT_INTERVAL).await {
            self.gitlab.set_token_lifetime(Some(if rng.u8(..10) == 0 { LONG_TOKEN_LIFE } else { TOKEN_LIFE }));
            in_force.push_front(self.gitlab.inject(faults::random(&mut rng)));
            in_force.drain(in_force.len().min(FAULTS_IN_FORCE)..).for_each(|old| self.gitlab.clear_fault(old));
        }
        self.gitlab.set_token_lifetime(Some(TOKEN_LIFE));
        self.gitlab.clear_faults();
        Ok(())
    }

    async fn kill(&self, provider: &mut Provider<'_>, mut rng: Rng) -> Result<()> {
        while self.pause(process_life(&mut rng)).await {
            provider.check_alive()?;
            provider.kill()?;
            self.kills.update(|count| count + 1);
            sleep(Duration::from_millis(rng.u64(..1000))).await;
            provider.restart()?;
        }
        Ok(())
    }

    async fn show_progress(&self) -> Result<()> {
        while self.pause(PROGRESS).await {
            let traffic = Traffic::of(self.gitlab);
            println!(
                "{:>5}s  {} edits, {} faults hit, {} kills, {} creates, {} resets; {} runners in GitLab",
                self.start.elapsed().as_secs(),
                self.edits.iter().map(Cell::get).sum::<usize>(),
                traffic.faults_hit(),
                self.kills.get(),
                traffic.creates,
                traffic.resets,
                self.gitlab.runner_count(),
            );
        }
        Ok(())
    }
}

/// Now and then a longer one. On a busy machine the short ones alone let the provider finish very little.
fn process_life(rng: &mut Rng) -> Duration {
    Duration::from_millis(if rng.u8(..6) == 0 { rng.u64(12_000..20_000) } else { rng.u64(1000..7000) })
}
