//! The control API, described in the crate's documentation.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{from_slice, json};

use crate::Fault;
use crate::state::State;
use crate::wire::{Reply, Request};

pub(crate) fn handle(state: &mut State, command: &str, request: &Request) -> Reply {
    run(state, command, request).unwrap_or_else(|error| Reply::error(400, format!("{error:#}")))
}

fn run(state: &mut State, command: &str, request: &Request) -> Result<Reply> {
    let (body, settings) = (&request.body, &mut state.world.settings);
    match (request.method.as_str(), command) {
        ("GET", "runners") => return Ok(Reply::json(200, &json!(state.world.runners.all().collect::<Vec<_>>()))),
        ("GET", "requests") => return Ok(Reply::json(200, &json!(state.log.entries()))),
        ("POST", "faults") => {
            let id = state.faults.add(from_slice::<FaultSpec>(body)?.build()?);
            return Ok(Reply::json(201, &json!({"id": id.0})));
        }
        ("DELETE", "requests") => state.log.clear(),
        ("DELETE", "faults") => state.faults.clear(),
        ("PUT", "token-lifetime") => settings.token_lifetime = duration(from_slice::<Lifetime>(body)?.seconds)?,
        ("PUT", "online") => settings.online = from_slice::<Switch>(body)?.enabled,
        ("PUT", "graphql") => settings.graphql = from_slice::<Switch>(body)?.enabled,
        _ => return Ok(Reply::error(404, "no such control request")),
    }
    Ok(Reply::no_content())
}

fn duration(seconds: Option<f64>) -> Result<Option<Duration>> {
    seconds.map(Duration::try_from_secs_f64).transpose().context("read `seconds`")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lifetime {
    seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    enabled: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FaultSpec {
    method: String,
    path: String,
    effect: Effect,
    times: Option<u32>,
    user: Option<u64>,
    status: Option<u16>,
    seconds: Option<f64>,
    #[serde(default)]
    body: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Effect {
    Reply,
    CommitThenReply,
    CommitThenDrop,
    Hang,
    CommitThenHang,
    Delay,
    CommitLate,
}

impl FaultSpec {
    fn build(self) -> Result<Fault> {
        let status = self.status.context("this effect needs `status`");
        let wait = duration(self.seconds)?.context("this effect needs `seconds`");
        let mut fault = Fault::on(self.method, self.path);
        fault = self.times.into_iter().fold(fault, Fault::times);
        fault = self.user.into_iter().fold(fault, Fault::for_user);
        fault = self.headers.into_iter().fold(fault, |fault, (name, value)| fault.header(name, value));
        Ok(match self.effect {
            Effect::Reply => fault.reply(status?, self.body),
            Effect::CommitThenReply => fault.commit_then_reply(status?, self.body),
            Effect::CommitThenDrop => fault.commit_then_drop(),
            Effect::Hang => fault.hang(),
            Effect::CommitThenHang => fault.commit_then_hang(),
            Effect::Delay => fault.delay(wait?),
            Effect::CommitLate => fault.commit_late(wait?, status?),
        })
    }
}
