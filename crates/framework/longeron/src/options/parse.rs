//! Reads a provider's command line and environment as a provider written in Go does, so that a Deployment carries over.

use std::{error::Error, ffi::OsString};

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, error::ErrorKind, parser::ValueSource};
use longeron_kube::internal::flags;

use super::{Command, Options, cli::Cli};
use crate::{AreaFlag, commands::import};

/// Reads the command line of `provider-NAME`, program name first, and the environment for the flags that it lacks.
///
/// `--help` and `--version` come back as errors too; [`clap::Error::exit`] does the right thing for each.
pub(crate) fn parse(
    name: &'static str,
    version: Option<&'static str>,
    areas: &[AreaFlag],
    args: impl IntoIterator<Item = OsString>,
    environment: impl Fn(&str) -> Option<OsString>,
) -> Result<(Options, Option<Command>), clap::Error> {
    let mut command = command(name).version(version).mut_subcommand("import", |it| import::with_area_flags(it, areas));
    let mut args = Vec::from_iter(args);
    let given = command.try_get_matches_from_mut(&args)?;
    let is_given =
        |id: &str| given.ids().any(|it| it == id) && given.value_source(id) == Some(ValueSource::CommandLine);
    // clap's own `env` reads only one variable, takes an empty one for a value, and does not name one that is wrong.
    for flag in Cli::command().get_arguments().filter(|it| !is_given(it.get_id().as_str()) && !is_given(&negation(it)))
    {
        let read = |variable: String| Some((environment(&variable).filter(|value| !value.is_empty())?, variable));
        let Some((value, variable)) = variables(name, flag).into_iter().find_map(read) else { continue };
        let (long, value) = (long(flag), value.to_string_lossy());
        let argument = format!("--{long}={value}");
        if let Err(error) = command.try_get_matches_from_mut([name, &argument]) {
            let reason = error.source().map_or_else(|| error.kind().to_string(), ToString::to_string);
            let message = format!("invalid value {value:?} for {variable} (--{long}): {reason}");
            return Err(command.error(ErrorKind::ValueValidation, message));
        }
        args.insert(args.len().min(1), argument.into());
    }
    let matches = command.try_get_matches_from(args)?;
    let mut cli = Cli::from_arg_matches(&matches)?;
    let mut subcommand = cli.command.take();
    if let (Some(Command::Import(arguments)), Some((_, matches))) = (&mut subcommand, matches.subcommand()) {
        arguments.read_area_flags(matches, areas);
    }
    Ok((cli.into(), subcommand))
}

/// The flags of [`Cli`], with Go's spellings of switches and with the variables in their help.
fn command(name: &'static str) -> clap::Command {
    let derived = Cli::command();
    let is_switch = |flag: &Arg| matches!(flag.get_action(), ArgAction::SetTrue);
    let negations = derived.get_arguments().filter(|flag| is_switch(flag)).map(|flag| {
        Arg::new(negation(flag))
            .long(negation(flag))
            .action(ArgAction::SetTrue)
            .overrides_with(flag.get_id())
            .hide(true)
    });
    let negations: Vec<_> = negations.collect();
    let command = derived.name(format!("provider-{name}")).mut_args(|flag| {
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let help = format!("{help} [env: {}]", variables(name, &flag)[0]);
        match flag.get_long() {
            _ if is_switch(&flag) => switch(flag),
            Some("api-domain") => flag.value_parser(move |text: &str| api_domain(name, text)),
            // `--poll -5s` is then a wrong value for `--poll`, not an unknown flag `-5`.
            _ => flag.allow_hyphen_values(true),
        }
        .help(help)
    });
    command.args(negations)
}

/// Makes a switch accept `--SWITCH=BOOL`, and be off after `--no-SWITCH`.
fn switch(flag: Arg) -> Arg {
    let (is_on, negation) = (!flag.get_default_values().is_empty(), negation(&flag));
    flag.action(ArgAction::Set)
        .value_name("BOOL")
        .value_parser(flags::boolean)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .default_value(is_on.to_string())
        .hide_default_value(!is_on)
        .default_value_if(negation, "true", "false")
}

fn long(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

fn negation(flag: &Arg) -> String {
    format!("no-{}", long(flag))
}

/// The variables that set `flag` for the provider `name`. The first one wins, and is the one that help shows.
///
/// A provider in Go derives most of them from the name of its binary, which is `provider-NAME`, or
/// `crossplane-NAME-provider` in its image.
fn variables(name: &str, flag: &Arg) -> Vec<String> {
    let words = match long(flag) {
        long @ ("leader-election" | "enable-management-policies") => vec![long.to_owned()],
        long => vec![format!("provider-{name}-{long}"), format!("crossplane-{name}-provider-{long}")],
    };
    words.iter().map(|it| it.to_uppercase().replace(['-', '.'], "_")).collect()
}

/// Checks a domain for the API groups of the provider `name`.
fn api_domain(name: &str, text: &str) -> Result<String> {
    // The group becomes part of label values and names, which hold 63 characters.
    const MAX_GROUP: usize = 56;
    let domain = flags::domain(text)?;
    let group = format!("{name}.m.{domain}");
    ensure!(group.len() <= MAX_GROUP, "the API group {group} would be longer than {MAX_GROUP} characters");
    Ok(domain)
}
