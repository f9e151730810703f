//! The libraries, headers and Vulkan drivers that are installed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuspec_backends::Backend;
use regex::Regex;

use super::{Environment, Root};
use crate::doctor::evidence::libraries_of;
use crate::doctor::machine::{Software, VulkanDriver};

const TOOLKIT_VARIABLES: [&str; 4] = ["CUDA_PATH", "CUDA_HOME", "ROCM_PATH", "HIP_PATH"];
/// The first of these that is set replaces the loader's own search.
const VULKAN_VARIABLES: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
const SYSTEM_FOLDERS: [&str; 7] = [
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/lib",
];

pub(crate) fn software(root: &Root, environment: &Environment) -> Software {
    let toolkits = toolkits(root, environment);
    let folders = library_folders(root, environment, &toolkits);
    let files: Vec<_> = folders.iter().flat_map(|folder| root.starting_with(folder, "lib")).collect();
    let copies = |library: &str| {
        let marker = format!("/{library}.so");
        unique(files.iter().filter(|path| path.contains(&marker)).filter_map(|path| root.resolve(path)))
    };
    let libraries = Backend::ALL.into_iter().flat_map(libraries_of);
    let has_headers = |folder: &String| root.exists(&format!("{folder}/include/cuda_runtime.h"));
    Software {
        copies: libraries.map(|&name| (name.to_owned(), copies(name))).filter(|(_, all)| !all.is_empty()).collect(),
        cuda_toolkits: toolkits.into_iter().chain(["/usr".to_owned()]).filter(has_headers).collect(),
        dangling: dangling(root, environment),
        rocblas_targets: rocblas_targets(root, environment, &folders),
        vulkan_drivers: vulkan_manifests(root, environment).iter().map(|path| vulkan_driver(root, path)).collect(),
    }
}

fn paths<'a>(environment: &'a Environment, name: &str) -> impl Iterator<Item = String> + use<'a> {
    let list = environment.get(name).map_or("", String::as_str);
    list.split(':').filter(|path| !path.is_empty()).map(str::to_owned)
}

fn unique(paths: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    paths.filter(|path| seen.insert(path.clone())).collect()
}

fn toolkits(root: &Root, environment: &Environment) -> Vec<String> {
    let named = TOOLKIT_VARIABLES.iter().flat_map(|name| paths(environment, name));
    let usual = [("/usr/local", "cuda"), ("/opt", "cuda"), ("/opt", "rocm")];
    unique(named.chain(usual.iter().flat_map(|(folder, prefix)| root.starting_with(folder, prefix))))
}

fn library_folders(root: &Root, environment: &Environment, toolkits: &[String]) -> Vec<String> {
    let of_toolkits = toolkits.iter().flat_map(|toolkit| [format!("{toolkit}/lib64"), format!("{toolkit}/lib")]);
    let configured = root.starting_with("/etc/ld.so.conf.d", "").into_iter().filter_map(|path| root.read(&path));
    let configured = configured.collect::<Vec<_>>().join("\n");
    let configured = configured.lines().filter(|line| line.starts_with('/')).map(str::to_owned);
    let all = paths(environment, "LD_LIBRARY_PATH").chain(of_toolkits).chain(configured);
    unique(all.chain(SYSTEM_FOLDERS.map(str::to_owned)).filter_map(|folder| root.resolve(&folder)))
}

fn dangling(root: &Root, environment: &Environment) -> BTreeMap<String, Vec<String>> {
    let names = TOOLKIT_VARIABLES.iter().chain(&VULKAN_VARIABLES).chain(&["ROCBLAS_TENSILE_LIBPATH"]);
    names
        .map(|&name| (name.to_owned(), paths(environment, name).filter(|path| !root.exists(path)).collect::<Vec<_>>()))
        .filter(|(_, missing)| !missing.is_empty())
        .collect()
}

/// rocBLAS keeps a file or a folder for each chip in `rocblas/library`, or on Debian in `rocblas/VERSION/library`.
fn rocblas_targets(root: &Root, environment: &Environment, folders: &[String]) -> Vec<String> {
    let chip = Regex::new("gfx[0-9a-f]{3,4}").expect("the pattern is valid");
    let beside_libraries = folders.iter().flat_map(|folder| {
        let rocblas = format!("{folder}/rocblas");
        let versions = root.starting_with(&rocblas, "");
        [rocblas].into_iter().chain(versions).map(|parent| format!("{parent}/library"))
    });
    let targets_in = |folder: String| -> BTreeSet<String> {
        root.list(&folder).iter().filter_map(|name| Some(chip.find(name)?.as_str().to_owned())).collect()
    };
    let mut found = paths(environment, "ROCBLAS_TENSILE_LIBPATH").chain(beside_libraries).map(targets_in);
    found.find(|targets| !targets.is_empty()).unwrap_or_default().into_iter().collect()
}

fn vulkan_manifests(root: &Root, environment: &Environment) -> Vec<String> {
    let places: Vec<String> = match VULKAN_VARIABLES.iter().find(|&&name| paths(environment, name).next().is_some()) {
        Some(name) => paths(environment, name).collect(),
        None => {
            let shared = ["/etc", "/usr/local/share", "/usr/share"].map(str::to_owned);
            let bases = paths(environment, "XDG_CONFIG_DIRS").chain(paths(environment, "XDG_DATA_DIRS")).chain(shared);
            let folders = bases.map(|base| format!("{}/vulkan/icd.d", base.trim_end_matches('/')));
            paths(environment, "VK_ADD_DRIVER_FILES").chain(folders).collect()
        }
    };
    let files = places.into_iter().flat_map(|place| root.starting_with(&place, "").into_iter().chain([place]));
    unique(files.filter(|path| path.ends_with(".json") && root.exists(path)))
}

fn vulkan_driver(root: &Root, manifest: &str) -> VulkanDriver {
    let parsed = serde_json::from_str::<serde_json::Value>(&root.read(manifest).unwrap_or_default());
    let library = parsed.ok().and_then(|json| Some(json["ICD"]["library_path"].as_str()?.to_owned()));
    // A bare name is left for the dynamic loader to find. A relative path starts from the manifest's folder.
    let placed = |library: String| match library.contains('/') {
        true => Path::new(manifest).with_file_name("").join(library).to_string_lossy().into_owned(),
        false => library,
    };
    VulkanDriver {
        manifest: manifest.to_owned(),
        error: library.is_none().then(|| "the manifest is unreadable, or names no library".to_owned()),
        library: library.map(placed).unwrap_or_default(),
    }
}
