//! From arguments and environment variables to what the binary is to do.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::Options;
use super::flags::{FLAGS, Field, Flag};

const NOTES: &str = "The cluster is the one that KUBECONFIG names, or else the one that the provider runs in.\n\
                     Durations look like 500ms, 30s or 1h30m. Turn a switch off with --no-SWITCH or --SWITCH=false.";

/// What the binary was asked to do.
#[derive(Debug)]
pub(crate) enum Command {
    /// Reconcile until stopped.
    Run(Options),
    /// Write the CRDs to `directory`, or else to standard output.
    Crds { options: Options, directory: Option<PathBuf> },
}

/// Reads the command line of `provider-NAME`, program name first, and the environment for the flags that it lacks.
///
/// `--help` and `--version` come back as errors too; [`clap::Error::exit`] does the right thing for each.
pub(crate) fn parse(
    name: &str,
    version: Option<&'static str>,
    args: impl IntoIterator<Item = OsString>,
) -> Result<Command, clap::Error> {
    parse_with(name, version, args, |variable| std::env::var_os(variable))
}

/// Variables are not left to clap, which takes an empty one for a value and does not name one that is wrong.
pub(super) fn parse_with(
    name: &str,
    version: Option<&'static str>,
    args: impl IntoIterator<Item = OsString>,
    environment: impl Fn(&str) -> Option<OsString>,
) -> Result<Command, clap::Error> {
    let mut grammar = grammar(name).version(version);
    let matches = grammar.try_get_matches_from_mut(args)?;
    let mut options = Options::default();
    for flag in FLAGS {
        let given = from_arguments(flag, &matches).or_else(|| from_environment(flag, name, &environment));
        let Some((origin, text)) = given else { continue };
        flag.field.set(&mut options, name, &text).map_err(|reason| {
            grammar.error(ErrorKind::ValueValidation, format!("invalid value {text:?} for {origin}: {reason}"))
        })?;
    }
    Ok(match matches.subcommand_matches("crds") {
        Some(crds) => Command::Crds { options, directory: crds.get_one("output").cloned() },
        None => Command::Run(options),
    })
}

/// Where a flag's value came from, and the value.
type Given = (String, String);

fn from_arguments(flag: &Flag, matches: &ArgMatches) -> Option<Given> {
    let negated = matches!(flag.field, Field::Switch(_)) && matches.get_flag(&negation(flag));
    let text = if negated { "false" } else { matches.get_one::<String>(flag.long)? };
    Some((format!("--{}", flag.long), text.into()))
}

fn from_environment(flag: &Flag, name: &str, environment: impl Fn(&str) -> Option<OsString>) -> Option<Given> {
    flag.variables(name).into_iter().find_map(|variable| {
        let value = environment(&variable).filter(|value| !value.is_empty())?;
        Some((format!("{variable} (--{})", flag.long), value.to_string_lossy().into()))
    })
}

fn grammar(name: &str) -> clap::Command {
    let output = Arg::new("output")
        .long("output")
        .short('o')
        .value_name("DIR")
        .value_parser(value_parser!(PathBuf))
        .help("Write one file per CRD to this directory instead");
    clap::Command::new(format!("provider-{name}"))
        .about("A Crossplane provider. With no command, it reconciles its resources until it is stopped.")
        .after_help(NOTES)
        .args_override_self(true)
        .args(FLAGS.iter().flat_map(|flag| arguments(flag, name)))
        .subcommand(clap::Command::new("crds").about("Print the provider's CRDs as YAML").arg(output))
}

fn arguments(flag: &Flag, name: &str) -> Vec<Arg> {
    let default = flag.field.default_text().map(|default| format!(" [default: {default}]"));
    let variable = flag.variables(name).first().map(|variable| format!(" [env: {variable}]"));
    let help: String = [Some(flag.help.to_owned()), default, variable].into_iter().flatten().collect();
    let arg = Arg::new(flag.long).long(flag.long).short(flag.short).value_name(flag.field.placeholder()).help(help);
    match flag.field {
        Field::Switch(_) => vec![
            arg.num_args(0..=1).require_equals(true).default_missing_value("true"),
            Arg::new(negation(flag))
                .long(negation(flag))
                .action(ArgAction::SetTrue)
                .overrides_with(flag.long)
                .hide(true),
        ],
        // The one flag that changes the CRDs, so it may also follow `crds`.
        Field::Domain(_) => vec![arg.global(true)],
        // `--poll -5s` is then a wrong value for `--poll`, not an unknown flag `-5`.
        _ => vec![arg.allow_hyphen_values(true)],
    }
}

fn negation(flag: &Flag) -> String {
    format!("no-{}", flag.long)
}
