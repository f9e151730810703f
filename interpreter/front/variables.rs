//! Options that come from the environment.

use std::env;
use std::ffi::OsString;

use clap::{Arg, Command, Parser};

/// Parses as clap does, but an empty variable counts as unset: that is how CI systems pass an input that was left out.
pub(crate) fn parse<T: Parser>(arguments: impl IntoIterator<Item = OsString>) -> T {
    let mut matches = without_empty_variables(T::command()).get_matches_from(arguments);
    T::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
}

fn without_empty_variables(command: Command) -> Command {
    let is_empty = |arg: &Arg| arg.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
    command.mut_args(|arg| if is_empty(&arg) { arg.env(None) } else { arg }).mut_subcommands(without_empty_variables)
}
