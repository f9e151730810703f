//! The operating system, and the container that this process runs in, if any.

use super::root::{field, number};
use super::{Environment, Root};
use crate::doctor::machine::System;

pub(crate) fn system(root: &Root, environment: &Environment) -> System {
    let release = root.read("/etc/os-release").unwrap_or_default();
    let distribution = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let status = root.read("/proc/self/status").unwrap_or_default();
    let effective_group = field(&status, "Gid:").and_then(|mut ids| ids.nth(1));
    let groups = effective_group.into_iter().chain(field(&status, "Groups:").into_iter().flatten());
    let memory = root.read("/proc/meminfo").unwrap_or_default();
    let bytes = |key| number(&memory, key).map(|kib| kib.saturating_mul(1024));
    System {
        distribution: distribution.unwrap_or(std::env::consts::OS).trim_matches('"').to_owned(),
        kernel: root.read("/proc/sys/kernel/osrelease").unwrap_or_default(),
        container: container(root, environment).map(str::to_owned),
        groups: groups.filter_map(|id| id.parse().ok()).collect(),
        memory: bytes("MemTotal:"),
        memory_available: bytes("MemAvailable:"),
    }
}

fn container(root: &Root, environment: &Environment) -> Option<&'static str> {
    let signs = [
        (environment.contains_key("KUBERNETES_SERVICE_HOST"), "Kubernetes"),
        (root.exists("/.singularity.d"), "Apptainer"),
        (root.exists("/run/.containerenv"), "Podman"),
        (root.exists("/.dockerenv"), "Docker"),
        (environment.get("container").is_some_and(|kind| kind == "lxc"), "LXC"),
    ];
    signs.into_iter().find_map(|(seen, kind)| seen.then_some(kind))
}
