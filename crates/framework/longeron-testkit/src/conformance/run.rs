//! One run of one story.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    External, Scenario, Stage,
    cast::{Cast, Upstreams},
    discretion::check_discretion,
    proxy::{Caught, Proxy, Route, Socket, Tap},
    trial::{Point, Side, Trial, Way, Writer},
};

/// How long a stalled or late write is held: time enough to be overtaken.
pub(super) const HOLD: Duration = Duration::from_secs(1);

/// What all runs share.
pub(super) struct Setting {
    pub(super) upstreams: Upstreams,
    pub(super) beat: Duration,
    pub(super) patience: Duration,
}

/// A clean run.
pub(super) struct Recording {
    pub(super) writes: Vec<Point>,
    shape: Value,
}

pub(super) async fn record(scenario: impl Scenario, setting: &Setting) -> Result<Recording> {
    let mut run = Run::new(scenario, setting, None).await?;
    let recording = async {
        run.prepare(1).await?;
        run.scenario.begin().await?;
        let shape = run.settle(None).await?;
        Ok(Recording { writes: run.stage.tap.writes(), shape })
    }
    .await;
    run.conclude(recording).await
}

/// False if the story ended without the write that was to go wrong.
pub(super) async fn rerun(
    scenario: impl Scenario,
    setting: &Setting,
    clean: &Recording,
    trial: &Trial,
) -> Result<bool> {
    let mut run = Run::new(scenario, setting, Some(trial)).await?;
    let came = run.undergo(&clean.shape, trial).await;
    run.conclude(came).await
}

pub(super) struct Run<S> {
    pub(super) scenario: S,
    pub(super) stage: Stage,
    cast: Cast,
    beat: Duration,
    _external: Option<Proxy>,
}

impl<S: Scenario> Run<S> {
    pub(super) async fn new(scenario: S, setting: &Setting, trial: Option<&Trial>) -> Result<Self> {
        let troubles_watches = matches!(trial, Some(Trial::Watches(_)));
        let external = match scenario.external()? {
            Some(service) => Some((Socket::bind().await?, service)),
            None => None,
        };
        let external_url = external.as_ref().map(|(socket, _)| socket.url.clone());
        let stage = Stage { tap: Tap::new(), external_url, troubles_watches, patience: setting.patience };
        let cast = Cast::new(&scenario.controllers(&stage), &setting.upstreams, &stage.tap).await?;
        let (writer, tap) = (cast.first()?, stage.tap.clone());
        let external = external.map(|(socket, External { upstream, dialect })| {
            socket.serve(Route { writer, side: Side::External, upstream, dialect, tap })
        });
        Ok(Self { scenario, stage, cast, beat: setting.beat, _external: external })
    }

    fn start(&self, writer: Writer) -> Result<()> {
        self.cast.start(writer, self.scenario.controllers(&self.stage))
    }

    /// Kills every controller.
    pub(super) fn stop_all(&self) -> Result<()> {
        self.cast.writers().try_for_each(|writer| self.cast.kill(writer))
    }

    /// Starts every controller, and waits until it is at work.
    pub(super) async fn start_all(&self) -> Result<()> {
        self.cast.writers().try_for_each(|writer| self.start(writer))?;
        self.cast.await_at_work().await
    }

    pub(super) async fn prepare(&mut self, copies: usize) -> Result<()> {
        for writer in self.cast.writers() {
            (0..copies).try_for_each(|_| self.start(writer))?;
        }
        self.scenario.prepare(&self.stage).await?;
        self.cast.await_at_work().await?;
        self.stage.tap.rewind();
        Ok(())
    }

    async fn undergo(&mut self, clean: &Value, trial: &Trial) -> Result<bool> {
        self.prepare(if matches!(trial, Trial::Twins) { 2 } else { 1 }).await?;
        let tap = &self.stage.tap;
        if let Trial::Watches(weather) = trial {
            tap.set_weather(*weather);
        }
        let trap = if let Trial::Fault(point, way) = trial { Some((tap.trap(point), point, *way)) } else { None };
        self.scenario.begin().await?;
        if let Some((trap, point, way)) = trap {
            tokio::select! {
                biased;
                caught = trap => self.go_wrong(caught?, point, way).await?,
                ended = self.settle(Some(clean)) => return ended.map(|_| false),
            }
        }
        self.settle(Some(clean)).await.map(|_| true)
    }

    async fn go_wrong(&self, mut write: Caught, point: &Point, way: Way) -> Result<()> {
        let commits_first = matches!(way, Way::ReplyLost | Way::KilledAfter | Way::OvertakenAfter);
        let reply = if commits_first { Some(write.commit().await?) } else { None };
        match way {
            Way::Refused if point.side == Side::External => write.refuse(StatusCode::FORBIDDEN),
            Way::Refused => write.refuse(StatusCode::SERVICE_UNAVAILABLE),
            Way::ReplyLost => {}
            Way::KilledBefore | Way::KilledAfter => {
                self.cast.kill(point.writer)?;
                self.start(point.writer)?;
            }
            Way::LandsLate => {
                write.refuse(StatusCode::GATEWAY_TIMEOUT);
                sleep(HOLD).await;
                write.commit().await?;
            }
            Way::OvertakenBefore | Way::OvertakenAfter => {
                self.start(point.writer)?;
                // The clock starts once the second process is at work, however slowly it started.
                self.cast.await_at_work().await?;
                // It may or may not be able to finish alone.
                _ = timeout(HOLD, self.stage.await_quiet(self.beat, async || self.scenario.ending().await)).await;
                let reply = if let Some(reply) = reply { reply } else { write.commit().await? };
                write.reply(reply);
            }
        }
        Ok(())
    }

    /// Waits for the story's end and the controllers' silence, checks that secrets were kept, and returns the shape.
    pub(super) async fn settle(&self, clean: Option<&Value>) -> Result<Value> {
        let ending = async || {
            let shape = self.scenario.ending().await?;
            ensure!(clean.is_none_or(|clean| *clean == shape), "it ended as\n{shape}\nand not as\n{}", json!(clean));
            Ok(shape)
        };
        let shape = self.stage.await_quiet(self.beat * 3, ending).await?;
        let (shown, secrets) = (self.scenario.review().await?, self.scenario.secrets());
        for writer in self.cast.writers() {
            check_discretion(&format!("the {writer}'s log"), &self.cast.log(writer), &secrets)?;
        }
        for (place, text) in shown {
            check_discretion(place, &text, &secrets)?;
        }
        Ok(shape)
    }

    /// Clears the lane for the next run, or explains this one's failure.
    pub(super) async fn conclude<T>(&self, result: Result<T>) -> Result<T> {
        self.stop_all()?;
        let value = result.map_err(|error| {
            let writes: Vec<_> = self.stage.tap.writes().iter().take(60).map(ToString::to_string).collect();
            anyhow!("{error:#}\nwrites: {}\n{}", writes.join(", "), self.cast.tails())
        })?;
        self.scenario.clean_up().await?;
        Ok(value)
    }
}
