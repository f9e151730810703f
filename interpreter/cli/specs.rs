//! The arguments that name specs and choose among their trials.

use std::path::PathBuf;

use crate::front::console::Error;
use crate::plan::Settings;
use crate::suite::{self, Selection, Suite};

#[derive(Debug, clap::Args)]
pub(super) struct Specs {
    /// Spec files, and folders of them [default: the smoke checks that gpuspec carries; --tag picks others]
    #[arg(value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
}

impl Specs {
    pub fn gather(&self, settings: &Settings) -> Result<Suite, Error> {
        let mut selection = self.selection.clone();
        if self.paths.is_empty() && selection.tag.is_empty() && selection.pick.is_none() {
            selection.tag.push("smoke".to_owned());
        }
        Ok(Suite::gather(suite::find(&self.paths)?, &selection, settings)?.with_known_overrides(settings)?)
    }

    /// Why nothing is chosen, where that is so and no other shard has anything either.
    pub fn nothing_chosen(&self, suite: &Suite) -> Option<String> {
        (suite.chosen.is_empty() && suite.shard.is_none()).then(|| match suite.all.len() {
            0 => "nothing was tested: these paths hold no check".to_owned(),
            count => {
                let mut tags: Vec<&str> =
                    suite.all.iter().flat_map(|trial| trial.tags.iter().map(String::as_str)).collect();
                tags.sort_unstable();
                tags.dedup();
                let about_tags = match (self.selection.tag.is_empty(), self.paths.is_empty()) {
                    (true, false) => String::new(),
                    (true, true) => format!(
                        "; with no path, only the smoke checks are looked at, and --tag takes {}",
                        tags.join(", ")
                    ),
                    (false, _) if tags.is_empty() => "; none has a tag".to_owned(),
                    (false, _) => format!("; their tags are {}", tags.join(", ")),
                };
                let left = if count == 1 {
                    "the one trial was not".to_owned()
                } else {
                    format!("none of the {count} trials was")
                };
                format!("nothing was tested: {left} chosen. `gpuspec list` prints the names{about_tags}")
            }
        })
    }
}
