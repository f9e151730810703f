//! Parses options, from the command line and from the environment.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, Command, CommandFactory, Parser};

use crate::report::Outputs;

/// Parses as clap does, but an empty variable counts as unset: that is how CI systems pass an input that was left out.
pub(crate) fn parse<T: Parser>(arguments: &[OsString]) -> Result<T, clap::Error> {
    T::from_arg_matches_mut(&mut without_empty_variables(T::command()).try_get_matches_from(arguments)?)
}

fn without_empty_variables(command: Command) -> Command {
    let is_empty = |arg: &Arg| arg.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
    command.mut_args(|arg| if is_empty(&arg) { arg.env(None) } else { arg }).mut_subcommands(without_empty_variables)
}

#[derive(Parser)]
#[command(args_override_self = true)]
struct OnlyOutputs {
    #[command(flatten)]
    outputs: Outputs,
}

/// Ends a command that would have written reports. An earlier run's reports must not stand for this one.
///
/// clap stops at the first error, so the options that name reports are picked out of `arguments` and parsed alone.
pub(crate) fn refuse(error: &clap::Error, arguments: &[OsString]) -> ! {
    // With its only input missing, `report --json night.json` most likely meant to read that file.
    let lacks_input = error.kind() == ErrorKind::MissingRequiredArgument && error.to_string().contains("  <FILE>...");
    if error.use_stderr() && !lacks_input {
        let names: Vec<String> =
            OnlyOutputs::command().get_arguments().filter_map(Arg::get_long).map(|name| format!("--{name}")).collect();
        let mut picked = vec![OsString::new()];
        let mut others = Vec::from_iter(env::var_os("GPUSPEC_BASELINE").map(PathBuf::from));
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let (name, value) = text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
            if !names.iter().any(|known| known == name) {
                others.extend([word.into()].into_iter().chain(value.map(PathBuf::from)));
            } else if value.is_some() {
                picked.push(word.clone());
            } else if let Some(file) = words.next_if(|next| !next.to_string_lossy().starts_with("--")) {
                picked.extend([word.clone(), file.clone()]);
            }
        }
        if let Ok(OnlyOutputs { outputs }) = parse(&picked) {
            // The error to show is the one in the options.
            outputs.withdraw(error.to_string().lines().next().unwrap_or_default(), others).ok();
        }
    }
    error.exit()
}
