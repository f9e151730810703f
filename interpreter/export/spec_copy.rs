//! One trial as a spec of its own, with every file that it names.
//!
//! The files keep their places relative to each other, so that the paths in them need no change, in C++ either.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use gpuspec_backends::DeviceInfo;
use gpuspec_backends::compile::Standalone;
use kdl::{KdlIdentifier, KdlValue};

use crate::plan::{self, Prepared, Settings};
use crate::spec::{self, Entry, Literal, Location, Node, Trial, library};

const ELSEWHERE: &str = "elsewhere";

enum Contents {
    /// The trial's own file, or one that it includes, with no other check.
    Spec(Vec<Node>),
    Other(Location),
    /// A folder that a path leads through.
    Folder,
}

pub(super) struct SpecCopy<'a> {
    trial: &'a Trial,
    settings: &'a Settings,
    /// By their absolute paths.
    files: BTreeMap<PathBuf, Contents>,
    /// The deepest folder that holds all those that relative paths lead to. The others go under [`ELSEWHERE`].
    root: PathBuf,
    /// What each of them really is, with links followed.
    identities: BTreeMap<PathBuf, Location>,
    /// The files that would lie where another does, since a `..` follows a link on the way to one of them.
    pub displaced: Vec<Location>,
}

impl<'a> SpecCopy<'a> {
    pub fn of(trial: &'a Trial, prepared: &Prepared, device: &DeviceInfo, settings: &'a Settings) -> SpecCopy<'a> {
        let ((files, identities, displaced), root) =
            (Default::default(), place(&trial.file.location).with_file_name(""));
        let mut copy = SpecCopy { trial, settings, files, root, identities, displaced };
        let filled_in = Vec::from_iter(plan::filled_in_paths(trial, device, settings));
        copy.add_spec(&trial.file.location, only(&trial.file.nodes, Some(&trial.check)), &filled_in);
        for standalone in prepared.kernels.iter().map(|kernel| Standalone::of(&kernel.source)) {
            standalone.own_headers().into_iter().for_each(|header| copy.add(&Location::Disk(header), None));
        }
        copy
    }

    fn add_spec(&mut self, location: &Location, nodes: Vec<Node>, filled_in: &[(Location, String)]) {
        if self.files.contains_key(&place(location)) {
            return self.add(location, None);
        }
        let mut named = Vec::new();
        paths(&nodes, &mut named);
        let later = filled_in.iter().filter(|(holder, _)| holder == location);
        named.extend(later.map(|(_, path)| (path.clone(), path.to_lowercase().ends_with(".kdl"))));
        self.add(location, Some(nodes));
        for (path, is_spec) in named {
            let named = location.sibling(&path);
            match is_spec.then(|| spec::load(&named)) {
                Some(Ok(nodes)) => self.add_spec(&named, only(&nodes, None), filled_in),
                // One that is not there is a library of the system's, or belongs to another device.
                _ if named.open().is_ok() => self.add(&named, None),
                _ => {}
            }
        }
    }

    fn add(&mut self, location: &Location, nodes: Option<Vec<Node>>) {
        let (path, own) = (absolute(location), absolute(&self.trial.file.location));
        let passed = path.ancestors().filter(|path| path.ends_with("..")).filter_map(Path::parent);
        passed.for_each(|folder| _ = self.files.entry(tidy(folder)).or_insert(Contents::Folder));
        // A relative path has been joined to the spec's folder, so it starts with that until it is tidied.
        let is_relative = matches!(location, Location::Embedded(_)) || path.starts_with(own.with_file_name(""));
        while is_relative && !tidy(&path).starts_with(&self.root) && self.root.pop() {}
        let identity = library::identity(location);
        let is_displaced = *self.identities.entry(tidy(&path)).or_insert(identity.clone()) != identity;
        self.displaced.extend(Some(identity).filter(|identity| is_displaced && !self.displaced.contains(identity)));
        self.files.entry(tidy(&path)).or_insert(nodes.map_or(Contents::Other(location.clone()), Contents::Spec));
    }

    /// Where a file or a folder lies in the copy, which is at `copy`. One that it lacks stays where it is.
    pub fn path_to(&self, path: &Path, copy: &Path) -> PathBuf {
        let tidy = tidy(path);
        let is_copied = self.files.keys().any(|file| file.starts_with(&tidy)) || path.to_string_lossy().contains('{');
        match tidy.strip_prefix(&self.root) {
            Ok(below) => copy.join(below),
            Err(_) if is_copied => copy.join(ELSEWHERE).join(tidy.strip_prefix("/").unwrap_or(&tidy)),
            Err(_) => path.to_owned(),
        }
    }

    /// Gives the trial's own file.
    pub fn write(&self, folder: &Path) -> io::Result<PathBuf> {
        for (path, contents) in &self.files {
            let to = self.path_to(path, folder);
            fs::create_dir_all(to.parent().unwrap_or(folder))?;
            match contents {
                Contents::Spec(nodes) => {
                    let texts = nodes.iter().map(|node| self.text(node, path, ""));
                    fs::write(to, Vec::from_iter(texts).join("\n"))?
                }
                Contents::Other(from) => drop(io::copy(&mut from.open()?, &mut fs::File::create(to)?)?),
                Contents::Folder => fs::create_dir_all(to)?,
            }
        }
        Ok(self.path_to(&place(&self.trial.file.location), folder))
    }

    /// The node with the trial's parameters, and with what `--set` and `--seed` say written in.
    fn text(&self, node: &Node, file: &Path, indent: &str) -> String {
        let (mut args, mut fields) = (Vec::from_iter(node.args.iter().map(written)), node.fields().to_vec());
        let row = self.trial.rows().find(|(axis, _)| axis.start == node.span.range.start).map(|(_, row)| row);
        let set = |name: &str| self.settings.overrides.get(name);
        match (node.name.as_str(), row.filter(|_| node.span.file.location == self.trial.file.location)) {
            ("each", Some(row)) => {
                // The trial keeps its name, and with that its random numbers, only if a chip comes from a list again.
                let ((name, value), label) = (&row.values[0], &row.label);
                let chip = label.get(name.len() + 1..).filter(|shown| *shown != value.text());
                args =
                    vec![args[0].clone(), chip.map_or_else(|| quoted(value), |chip| format!("\"targets('{chip}')\""))];
            }
            ("cases", Some(row)) => {
                fields.retain(|field| field.name == row.label);
                for prop in fields.iter_mut().flat_map(|field| &mut field.props) {
                    prop.value = set(&prop.name).unwrap_or(&prop.value).clone();
                }
            }
            ("let", _) if args.len() == 2 => args[1] = set(node.args[0].text()).map_or(args[1].clone(), quoted),
            ("include", _) if args.len() == 1 => {
                args[0] = self.relative(&node.args[0], file).unwrap_or(args[0].clone())
            }
            _ => {}
        }
        let props = node.props.iter().map(|prop| {
            let relative = PATHS.contains(&&*prop.name).then(|| self.relative(&prop.value, file)).flatten();
            let is_set = prop.value.span.file.location != node.span.file.location;
            let value = relative.unwrap_or_else(|| if is_set { quoted(&prop.value) } else { written(&prop.value) });
            format!("{}={value}", prop.name_span.text())
        });
        let words = [KdlIdentifier::from(node.name.as_str()).to_string()].into_iter().chain(args).chain(props);
        let line = format!("{indent}{}", Vec::from_iter(words).join(" "));
        if node.block.is_none() {
            return line + "\n";
        }
        let inner = format!("{indent}    ");
        let seed = (node.name == "check" && self.settings.seed != 0 && !fields.iter().any(|it| it.name == "seed"))
            .then(|| format!("{inner}seed {}\n", self.settings.seed));
        let block: String = seed.into_iter().chain(fields.iter().map(|field| self.text(field, file, &inner))).collect();
        format!("{line} {{\n{block}{indent}}}\n")
    }

    /// An absolute path, as it must be written in the copy of `file`.
    fn relative(&self, entry: &Entry, file: &Path) -> Option<String> {
        let path = Some(Path::new(entry.text())).filter(|path| path.is_absolute())?;
        let up = "../".repeat(self.path_to(file, Path::new("")).components().count() - 1);
        Some(KdlValue::from(self.path_to(path, Path::new(&up)).to_string_lossy().as_ref()).to_string())
    }
}

/// The properties that name a file.
const PATHS: [&str; 2] = ["file", "source"];

/// Each path that the nodes name, and whether it is a spec's.
fn paths(nodes: &[Node], found: &mut Vec<(String, bool)>) {
    for node in nodes.iter().filter(|node| !["cases", "do", "define", "bind", "symbol"].contains(&&*node.name)) {
        found.extend((node.name == "include").then(|| (node.args[0].text().to_owned(), true)));
        found.extend(PATHS.iter().filter_map(|name| node.prop(name)).map(|entry| (entry.text().to_owned(), false)));
        paths(node.children(), found);
    }
}

/// The top-level nodes with no check but this one. The settings of a block whose checks have all gone go with them,
/// or they would pass to the checks outside it.
fn only(nodes: &[Node], check: Option<&Node>) -> Vec<Node> {
    let is_kept = |node: &&Node| node.name != "check" || check.is_some_and(|it| it.span.range == node.span.range);
    let strip = |node: &Node| match node.holds_checks() {
        true => Node { block: Some(only(node.children(), check)), ..node.clone() },
        false => node.clone(),
    };
    let mut kept: Vec<Node> = nodes.iter().filter(is_kept).map(strip).collect();
    if !kept.iter().any(|node| node.name == "check" || node.holds_checks()) {
        drop_settings(&mut kept);
    }
    kept
}

fn drop_settings(nodes: &mut Vec<Node>) {
    let is_setting = |node: &Node| matches!((&*node.name, &node.block), ("tags" | "timeout" | "xfail" | "if", None));
    nodes.retain(|node| !is_setting(node));
    let branches = nodes.iter_mut().filter(|node| matches!(&*node.name, "if" | "else-if" | "else"));
    branches.flat_map(|node| &mut node.block).for_each(drop_settings);
}

fn written(entry: &Entry) -> String {
    let annotation = entry.annotation.as_ref().map(|(name, _)| format!("({})", KdlIdentifier::from(name.as_str())));
    annotation.unwrap_or_default() + entry.span.text()
}

/// For an entry that may stand in no spec.
fn quoted(entry: &Entry) -> String {
    if let Literal::Text(text) = &entry.value { KdlValue::from(text.as_str()).to_string() } else { written(entry) }
}

fn absolute(location: &Location) -> PathBuf {
    match location {
        Location::Disk(path) => std::path::absolute(path).unwrap_or_else(|_| path.clone()),
        Location::Embedded(path) => Path::new("/specs").join(path),
    }
}

fn place(location: &Location) -> PathBuf {
    tidy(&absolute(location))
}

/// An absolute path with no `..`. Links are not followed, so that each file lands where its paths lead in the copy.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, component| {
        if component == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(component);
        }
        tidy
    })
}
