//! The device nodes, and whether this process may open them.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use gpuspec_backends::Vendor;

use super::Root;
use super::hardware::pci_vendor;
use crate::doctor::machine::{Access, Node};

/// Opening a node enters its driver, which can hang: call this in a worker.
pub(crate) fn nodes(root: &Root) -> Vec<Node> {
    let compute_node = |path: &String| {
        let name = path.trim_start_matches("/dev/nvidia");
        name == "ctl" || name == "-uvm" || name.parse::<u32>().is_ok()
    };
    let nvidia = root.starting_with("/dev", "nvidia").into_iter().filter(compute_node);
    let render = root.starting_with("/dev/dri", "renderD").into_iter().map(|path| {
        let vendor = root.read_hex(&format!("{}/device/vendor", path.replace("/dev/dri", "/sys/class/drm")));
        (path, vendor.and_then(pci_vendor))
    });
    let groups = root.read("/etc/group").unwrap_or_default();
    nvidia
        .map(|path| (path, Some(Vendor::Nvidia)))
        .chain([("/dev/kfd".to_owned(), Some(Vendor::Amd)), ("/dev/dxg".to_owned(), None)])
        .chain(render)
        .filter_map(|(path, vendor)| {
            let file = root.locate(&path);
            let metadata = file.metadata().ok()?;
            let error = File::options().read(true).write(true).open(&file).err();
            Some(Node {
                path,
                vendor,
                access: error.as_ref().map_or(Access::Opens, access),
                error: error.map(|error| error.to_string()).unwrap_or_default(),
                mode: format!("{:03o}", metadata.mode() & 0o777),
                gid: metadata.gid(),
                group: group_name(&groups, metadata.gid()),
            })
        })
        .collect()
}

pub(super) fn access(error: &io::Error) -> Access {
    match error.raw_os_error() {
        Some(libc::EACCES) => Access::Denied,
        Some(libc::EPERM) => Access::Blocked,
        _ => Access::Broken,
    }
}

fn group_name(groups: &str, gid: u32) -> Option<String> {
    groups.lines().find_map(|line| {
        let mut fields = line.split(':');
        let name = fields.next()?;
        (fields.nth(1)?.parse() == Ok(gid)).then(|| name.to_owned())
    })
}
