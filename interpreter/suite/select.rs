//! Chooses trials by name, tag and shard.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Picked;
use crate::spec::Trial;

/// The part of a selection that one run took.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Shard {
    /// From 1.
    pub index: u32,
    pub count: u32,
    /// A hash of the work of all shards together: shards belong together only where it agrees.
    pub selection: String,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Choosing trials")]
pub(crate) struct Selection {
    /// Only trials whose name holds this text; repeatable
    #[arg(long, value_name = "TEXT", env = "GPUSPEC_FILTER", allow_hyphen_values = true)]
    pub filter: Vec<String>,
    /// --filter and --skip match whole names
    #[arg(long, env = "GPUSPEC_EXACT", value_parser = clap::builder::FalseyValueParser::new())]
    pub exact: bool,
    /// Leave out trials whose name holds this text; repeatable
    #[arg(long, value_name = "TEXT", env = "GPUSPEC_SKIP", allow_hyphen_values = true)]
    pub skip: Vec<String>,
    /// Only trials with one of these tags; repeatable
    #[arg(long, value_name = "TAG", env = "GPUSPEC_TAG", value_delimiter = ',')]
    pub tag: Vec<String>,
    /// Only the trials with these numbers among all those of the paths, as 1-17,20; a `repeat:` line may have it
    #[arg(long, value_name = "NUMBERS", env = "GPUSPEC_PICK")]
    pub pick: Option<Picked>,
    /// Only the Kth of N even shares of the chosen trials, K from 1
    #[arg(long, value_name = "K/N", env = "GPUSPEC_SHARD")]
    pub shard: Option<ShardChoice>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ShardChoice {
    pub index: u32,
    pub count: u32,
}

impl FromStr for ShardChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ShardChoice, Self::Err> {
        let choice = text
            .split_once('/')
            .and_then(|(index, count)| Some(ShardChoice { index: index.parse().ok()?, count: count.parse().ok()? }));
        choice.filter(|choice| (1..=choice.count).contains(&choice.index)).ok_or("write K/N with K from 1 to N, as 2/8")
    }
}

impl Selection {
    pub fn admits_name(&self, name: &str) -> bool {
        let matches = |text: &String| if self.exact { name == text } else { name.contains(text) };
        (self.filter.is_empty() || self.filter.iter().any(matches)) && !self.skip.iter().any(matches)
    }

    /// Applies the filters and tags.
    pub fn select(&self, trials: &[Trial]) -> Vec<Trial> {
        let is_tagged = |trial: &Trial| self.tag.is_empty() || self.tag.iter().any(|tag| trial.tags.contains(tag));
        let is_picked = |trial: &Trial| self.pick.as_ref().is_none_or(|picked| picked.contains(trial.number));
        trials
            .iter()
            .filter(|trial| is_tagged(trial) && is_picked(trial) && self.admits_name(&trial.name))
            .cloned()
            .collect()
    }
}

impl ShardChoice {
    /// Trials are dealt to the shards in turn, in order of name. So the shards differ in size by at most one trial,
    /// and do not depend on the order of the paths.
    pub fn share(self, trials: &[Trial]) -> Vec<Trial> {
        let mut names: Vec<&str> = trials.iter().map(|trial| &trial.name[..]).collect();
        names.sort_unstable();
        let is_ours = |trial: &&Trial| {
            names.partition_point(|name| *name < &trial.name[..]) % self.count as usize == self.index as usize - 1
        };
        trials.iter().filter(is_ours).cloned().collect()
    }
}
