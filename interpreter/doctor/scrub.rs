//! Taking the user's and the host's names out of evidence.

use regex::Regex;
use serde_json::Value;

use super::collect::{self, Environment};

/// Keys that are never scrubbed. Their values are gpuspec's own words, such as the rung `wait`, and must survive even
/// if a user has the same name.
const FIXED_KEYS: [&str; 7] = ["access", "arch", "asked", "backend", "outcome", "rung", "vendor"];
/// Default user and host names of images and boards, which are not scrubbed. They identify nobody, and the diagnosis
/// looks for the same words in paths and errors.
const COMMON_NAMES: &str =
    "amd cuda debian dev device docker gpu hip intel localhost nvidia render rocm root ubuntu video";

pub(super) struct Scrubber {
    replacements: Vec<(Regex, &'static str)>,
}

impl Scrubber {
    pub fn for_this_machine() -> Scrubber {
        let mut environment = collect::environment();
        if let Some(home) = dirs::home_dir() {
            environment.insert("HOME".to_owned(), home.to_string_lossy().into_owned());
        }
        Scrubber::new(&environment, &gethostname::gethostname().to_string_lossy())
    }

    pub fn new(environment: &Environment, host: &str) -> Scrubber {
        let variable = |name: &str| environment.get(name).map_or("", String::as_str);
        let home = variable("HOME").trim_end_matches('/');
        let hosts = [host, variable("HOSTNAME")].into_iter();
        let hosts = hosts.flat_map(|host| [host, host.split('.').next().unwrap_or_default()]);
        let users = ["USER", "LOGNAME", "SUDO_USER"].map(variable).into_iter().chain(home.rsplit('/').next());

        let mut patterns = Vec::new();
        if !home.is_empty() {
            patterns.push((format!(r"(^|[^\w/.-]){}($|[^\w.-])", regex::escape(home)), "${1}~${2}"));
        }
        patterns.push((r#"(/home|/Users)/[^/\s:"'`<]+"#.to_owned(), "${1}/<user>"));
        let names = hosts.map(|name| (name, "${1}<host>${2}")).chain(users.map(|name| (name, "${1}<user>${2}")));
        for (name, replacement) in names.filter(|(name, _)| is_telling(name)) {
            patterns.push((format!(r"(^|[^\pL\pN<]){}($|[^\pL\pN>])", regex::escape(name)), replacement));
        }
        let compile = |(pattern, to): (String, _)| (Regex::new(&pattern).expect("names are escaped"), to);
        Scrubber { replacements: patterns.into_iter().map(compile).collect() }
    }

    pub fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                // Apply each pattern twice. A match consumes the separator after it, so one pass misses an adjacent
                // name.
                for (pattern, replacement) in self.replacements.iter().flat_map(|each| [each, each]) {
                    *text = pattern.replace_all(text, *replacement).into_owned();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(key, _)| !FIXED_KEYS.contains(&key.as_str()))
                .for_each(|(_, field)| self.scrub(field)),
            _ => {}
        }
    }
}

fn is_telling(name: &str) -> bool {
    name.contains(char::is_alphabetic) && !COMMON_NAMES.split(' ').any(|common| common == name)
}
