//! The files that specs name. Each is read once, however many trials and devices ask for it.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::io::Read;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use gpuspec_backends::source::{CompileError, Compiled, Source};

use super::files::{self, NotText};
use super::{Array, Entry, Literal, Location, Node, Problem, SourceFile, Span};

const LARGEST_BINARY: u64 = 1 << 30;

struct Memo<K, V>(LazyLock<Mutex<HashMap<K, Arc<OnceLock<V>>>>>);

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    const fn new() -> Self {
        Memo(LazyLock::new(Mutex::default))
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<K, Arc<OnceLock<V>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Other keys need not wait for `make`.
    fn get(&self, key: &K, make: impl FnOnce() -> V) -> V {
        let entry = self.entries().entry(key.clone()).or_default().clone();
        entry.get_or_init(make).clone()
    }

    fn values(&self) -> Vec<V> {
        self.entries().values().filter_map(|entry| entry.get().cloned()).collect()
    }
}

static INCLUDED: Memo<Location, Result<Arc<Vec<Node>>, Vec<Problem>>> = Memo::new();
static SOURCES: Memo<Location, Result<KernelText, Problem>> = Memo::new();
static BINARIES: Memo<Location, Result<Arc<[u8]>, String>> = Memo::new();
static ARRAYS: Memo<(Location, Option<String>), Result<Arc<Array>, String>> = Memo::new();
static COMPILED: Memo<Arc<Source>, Result<Arc<Compiled>, CompileError>> = Memo::new();

/// A hash of the contents of each of these specs, and of each file that has been read here. Paths and line endings
/// do not count, since they differ between machines that do the same work.
pub(crate) fn fingerprints<'a>(specs: impl Iterator<Item = &'a SourceFile>) -> BTreeSet<[u8; 32]> {
    let of_text = |file: &SourceFile| blake3::hash(file.text.replace("\r\n", "\n").as_bytes());
    let of_array = |array: Arc<Array>| {
        let layout = format!("{} {:?}", array.elem, array.shape);
        blake3::Hasher::new().update(layout.as_bytes()).update(&array.bytes).finalize()
    };
    let included = INCLUDED.values().into_iter().flatten().filter_map(|nodes| Some(of_text(&nodes.first()?.span.file)));
    let sources = SOURCES.values().into_iter().flatten().map(|text| of_text(&text.entry.span.file));
    let arrays = ARRAYS.values().into_iter().flatten().map(of_array);
    let binaries = BINARIES.values().into_iter().flatten().map(|bytes| blake3::hash(&bytes));
    specs.map(of_text).chain(included).chain(sources).chain(binaries).chain(arrays).map(Into::into).collect()
}

/// A canonical location, which is the same for all paths that lead to one file.
pub(crate) fn identity(location: &Location) -> Location {
    match location {
        Location::Disk(path) => Location::Disk(path.canonicalize().unwrap_or_else(|_| path.clone())),
        embedded => embedded.clone(),
    }
}

/// If the problem has no span of its own, points it at the path in the spec that named the file.
fn placed(problem: Problem, path: &Span) -> Problem {
    Problem { span: problem.span.or_else(|| Some(path.clone())), ..problem }
}

pub(crate) fn nodes(location: &Location, path: &Span) -> Result<Arc<Vec<Node>>, Problem> {
    INCLUDED
        .get(location, || super::load(location).map(Arc::new))
        .map_err(|mut problems| placed(problems.swap_remove(0), path))
}

/// A kernel's source.
#[derive(Clone)]
pub(crate) struct KernelText {
    /// All of it, to point into.
    pub entry: Entry,
    /// What its compiler gets.
    pub bytes: Vec<u8>,
}

impl KernelText {
    pub fn of(entry: &Entry) -> KernelText {
        KernelText { entry: entry.clone(), bytes: entry.text().into() }
    }
}

pub(crate) fn source(location: &Location, path: &Span) -> Result<KernelText, Problem> {
    let read = || {
        let raw = super::load::read_bytes(location)?;
        // A compiler takes comments and strings in an older encoding byte for byte.
        let (bytes, text) = match files::decode(&raw) {
            Ok(text) => (text.as_bytes().to_vec(), text.into_owned()),
            Err(NotText(text)) => (raw.clone(), text.into_owned()),
        };
        let span = Span { range: 0..text.len(), file: Arc::new(SourceFile::new(location.clone(), text)) };
        Ok(KernelText { entry: Entry { value: Literal::Text(span.text().to_owned()), span, annotation: None }, bytes })
    };
    SOURCES.get(location, read).map_err(|problem| placed(problem, path))
}

/// A file of prebuilt code.
pub(crate) fn binary(location: &Location, path: &Span) -> Result<Arc<[u8]>, Problem> {
    let read = || {
        let mut bytes = Vec::new();
        let read = location.open().and_then(|file| file.take(LARGEST_BINARY + 1).read_to_end(&mut bytes));
        match read.map_err(|error| format!("cannot read {location}: {error}"))? as u64 {
            ..=LARGEST_BINARY => super::npy::refuse_pointer(&bytes).map_err(|cause| format!("{location} {cause}")),
            _ => Err(format!("{location} is over the limit of 1 GiB")),
        }
        .map(|()| bytes.into())
    };
    let help = "a path in a spec is relative to the file that holds it";
    BINARIES.get(location, read).map_err(|message| Problem::at(path, message).help(help))
}

pub(crate) fn array(location: &Location, key: Option<String>, path: &Span) -> Result<Arc<Array>, Problem> {
    let read = || super::array::read(location, key.as_deref()).map(Arc::new);
    ARRAYS.get(&(location.clone(), key.clone()), read).map_err(|message| {
        let help = match message.starts_with("cannot read") {
            true => "a path is relative to the file that holds it, and `numpy.save` writes such a file",
            false => "`file=` takes a .npy file, or with `key=` an .npz or .safetensors file",
        };
        Problem::at(path, message).help(help)
    })
}

/// For a kernel that needs no vendor's compiler.
pub(crate) fn compiled(source: &Arc<Source>) -> Result<Arc<Compiled>, CompileError> {
    COMPILED.get(source, || gpuspec_backends::compile::compile(source).map(Arc::new))
}

pub(crate) fn forget_compiled(source: &Arc<Source>) {
    COMPILED.entries().remove(source);
}
