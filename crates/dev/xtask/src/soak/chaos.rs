//! Edits, faults and kills, all at once. Each draws from its own generator, so timing does not change the choices.

use std::{cell::Cell, collections::VecDeque, time::Duration};

use anyhow::{Context, Result};
use fastrand::Rng;
use sim_gitlab::Sim;
use tokio::time::{Instant, sleep, sleep_until};

use crate::soak::{
    edits::Edit,
    faults::{self, Traffic},
    provider::Provider,
    workload::Workload,
};

/// How often progress is printed.
pub(crate) const PROGRESS: Duration = Duration::from_secs(15);
pub(crate) const TOKEN_LIFETIME: Duration = Duration::from_secs(60);
/// One token in ten gets this lifetime. Otherwise routine renewal would hide any dead token that the provider missed.
const LONG_TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

const EDIT_INTERVAL: Duration = Duration::from_millis(200);
const FAULT_INTERVAL: Duration = Duration::from_millis(500);
/// Older faults are withdrawn, or those on rare requests would pile up until none got through.
const ACTIVE_FAULTS: usize = 6;

/// How many edits, kills and requests the chaos caused.
pub(crate) struct Counts {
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

/// Returns with the provider running, and no fault active.
pub(crate) async fn run(
    workload: &mut Workload<'_>,
    provider: &mut Provider<'_>,
    duration: Duration,
    seed: u64,
) -> Result<Counts> {
    let (gitlab, start, mut rng) = (&workload.world.gitlab, Instant::now(), Rng::with_seed(seed));
    let chaos = Chaos { gitlab, start, end: start + duration, edits: Default::default(), kills: Cell::new(0) };
    tokio::try_join!(
        chaos.inject_faults(rng.fork()),
        chaos.edit(workload, rng.fork()),
        chaos.kill(provider, rng.fork()),
        chaos.show_progress(),
    )?;
    let edits = Edit::ALL.iter().zip(&chaos.edits).map(|((_, name), count)| (*name, count.get())).collect();
    Ok(Counts { edits, kills: chaos.kills.get(), traffic: Traffic::of(gitlab) })
}

impl Chaos<'_> {
    /// Waits, and returns false once the chaos has ended.
    async fn pause(&self, wait: Duration) -> bool {
        sleep_until(self.end.min(Instant::now() + wait)).await;
        Instant::now() < self.end
    }

    async fn edit(&self, workload: &mut Workload<'_>, mut rng: Rng) -> Result<()> {
        let (mut serial, mut target) = (0, 0);
        while self.pause(EDIT_INTERVAL).await {
            serial += 1;
            // One edit in three goes to the same runner as the last, so that it arrives in the middle of a reconcile.
            if rng.u8(..3) > 0 {
                target = rng.usize(..workload.slots.len());
            }
            let choice = rng.usize(..Edit::ALL.len());
            let (edit, slot) = (Edit::ALL[choice].0, &mut workload.slots[target]);
            let done = edit.perform(workload.world, slot, serial).await;
            if done.with_context(|| format!("cannot do {edit:?} to {}", slot.name))? {
                self.edits[choice].update(|count| count + 1);
            }
            if serial.is_multiple_of(5) {
                workload.recreate_deleted().await?;
            }
        }
        Ok(())
    }

    async fn inject_faults(&self, mut rng: Rng) -> Result<()> {
        let mut active = VecDeque::new();
        self.gitlab.set_token_lifetime(Some(TOKEN_LIFETIME));
        while self.pause(FAULT_INTERVAL).await {
            self.gitlab.set_token_lifetime(Some(if rng.u8(..10) == 0 { LONG_TOKEN_LIFETIME } else { TOKEN_LIFETIME }));
            active.push_front(self.gitlab.inject(faults::random(&mut rng)));
            active.drain(active.len().min(ACTIVE_FAULTS)..).for_each(|old| self.gitlab.clear_fault(old));
        }
        self.gitlab.set_token_lifetime(Some(TOKEN_LIFETIME));
        self.gitlab.clear_faults();
        Ok(())
    }

    async fn kill(&self, provider: &mut Provider<'_>, mut rng: Rng) -> Result<()> {
        while self.pause(time_until_kill(&mut rng)).await {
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

/// The time until the next kill. One in six is long, because on a busy machine the short ones allow little progress.
fn time_until_kill(rng: &mut Rng) -> Duration {
    Duration::from_millis(if rng.u8(..6) == 0 { rng.u64(12_000..20_000) } else { rng.u64(1000..7000) })
}
