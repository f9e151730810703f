//! The hunt itself: runs batch after batch, and follows up each program that fails.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{fs, io, thread};

use super::finding::Finding;
use super::generate::Generator;
use super::kinds::{FaultKind, Group, Groups, Kept, Standing};
use super::operations::Dialect;
use super::program::Program;
use super::shrink::{simpler, weight};
use super::tester::{Stop, Tester, failure_of};
use super::write::{HOST_HEADER, HOST_HEADER_NAME};
use crate::outcome::Kind;
use crate::process::is_interrupted;
use crate::run::{DeviceRunner, Shared};
use crate::spec::Trial;

/// What NVRTC and clang say of a function that they lack.
const LACK_WORDS: [&str; 2] = ["is undefined", "undeclared identifier"];

#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Programs(u64),
    /// No batch is begun after it.
    Until(Instant),
}

pub(crate) struct Hunt {
    tester: Tester,
    generator: Generator,
    folder: PathBuf,
    /// The command and the device, for a finding's comment.
    origin: String,
    groups: Mutex<Groups>,
    next_batch: AtomicU64,
    has_stopped: AtomicBool,
    /// The programs that are accounted for.
    pub tried: AtomicU64,
    /// Those of them that gave a result, right or wrong.
    pub judged: AtomicU64,
    /// The kernels that failed once, and not when they were run again.
    pub unrepeatable: AtomicU64,
}

impl Hunt {
    /// Findings go into `folder`, which must be there.
    pub fn new(runner: DeviceRunner, shared: Arc<Shared>, dialect: Dialect, folder: PathBuf) -> Hunt {
        let (seed, device) = (shared.settings.seed, crate::report::text::escape_controls(&runner.record.title()));
        Hunt {
            origin: format!("Found by `gpuspec hunt --language {} --seed {seed}` on {device}.", dialect.name()),
            generator: Generator::new(seed, dialect, &runner.planner.device.computes),
            tester: Tester::new(runner, dialect, shared),
            folder,
            groups: Mutex::default(),
            next_batch: AtomicU64::new(0),
            has_stopped: AtomicBool::new(false),
            tried: AtomicU64::new(0),
            judged: AtomicU64::new(0),
            unrepeatable: AtomicU64::new(0),
        }
    }

    /// Leaves these kinds out, if one of their spec's trials fails here. A fault that was mended, or is another
    /// vendor's, must not hide a new one.
    pub fn know(&self, kinds: Vec<FaultKind>, trials: &[Trial]) -> Result<(), Stop> {
        for trial in trials {
            if self.tester.fails(trial)? {
                self.lock().all.extend(kinds.into_iter().map(|kind| Group {
                    kind,
                    programs: 0,
                    standing: Standing::Known,
                }));
                break;
            }
        }
        Ok(())
    }

    pub fn groups(&self) -> Vec<Group> {
        self.lock().all.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Groups> {
        self.groups.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hunts on every core. The error is the first that any of them met.
    pub fn run(&self, limit: Limit) -> Result<(), Stop> {
        thread::scope(|scope| {
            let work = || self.run_batches(limit).inspect_err(|_| self.has_stopped.store(true, Relaxed));
            let start = |_| thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, work);
            let threads: Vec<_> = (0..self.tester.threads()).map(start).collect();
            threads.into_iter().try_for_each(|thread| {
                let thread = thread.map_err(|error| Stop::Internal(format!("cannot start a thread: {error}")))?;
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    fn run_batches(&self, limit: Limit) -> Result<(), Stop> {
        let size = self.generator.batch_size();
        while !self.has_stopped.load(Relaxed) && !is_interrupted() {
            let first = self.next_batch.fetch_add(1, Relaxed) * size;
            let end = match limit {
                Limit::Programs(count) if first < count => count.min(first + size),
                Limit::Until(deadline) if first == 0 || Instant::now() < deadline => first + size,
                _ => break,
            };
            let programs: Vec<Program> = (first..end).map(|number| self.generator.program(number)).collect();
            self.examine(programs.iter().collect())?;
        }
        Ok(())
    }

    /// Runs the programs in one kernel, and accounts for all that goes wrong. Says whether anything did.
    fn examine(&self, mut programs: Vec<&Program>) -> Result<bool, Stop> {
        let count = programs.len();
        // These would only take the others down with them.
        programs.retain(|program| !self.lock().recognise(program, |failure| failure != Kind::Mismatch));
        self.tried.fetch_add((count - programs.len()) as u64, Relaxed);
        if programs.is_empty() {
            return Ok(true);
        }
        let results = self.tester.run(&programs)?;
        self.judged.fetch_add(results.as_ref().map_or(0, Vec::len) as u64, Relaxed);
        let Some(failure) = (0..programs.len()).find_map(|place| failure_of(&results, place)) else {
            self.tried.fetch_add(programs.len() as u64, Relaxed);
            return Ok(programs.len() < count);
        };
        let mut is_explained = true;
        if results.is_err() && programs.len() > 1 {
            let (left, right) = programs.split_at(programs.len() / 2);
            is_explained = self.examine(left.to_vec())? | self.examine(right.to_vec())?;
        } else {
            self.tried.fetch_add(programs.len() as u64, Relaxed);
            for (_, program) in programs.iter().enumerate().filter(|(place, _)| failure_of(&results, *place).is_some())
            {
                is_explained &= self.follow_up(program, failure)?;
            }
        }
        if !is_explained {
            self.follow_up_together(&programs, failure)?;
        }
        Ok(true)
    }

    /// Shrinks the program and files it. False if it does not fail alone.
    fn follow_up(&self, program: &Program, failure: Kind) -> Result<bool, Stop> {
        let mut steps = vec![program.clone()];
        while let Some(last) = steps.last() {
            if self.lock().recognise(last, |known| known == failure) {
                return Ok(true);
            }
            let Some(simpler) = self.first_that_fails(simpler(last, self.tester.dialect), failure)? else { break };
            steps.push(simpler);
        }
        for shrunk in steps.iter().rev() {
            let alone = self.tester.run(&[shrunk])?;
            let Some(kind) = FaultKind::of(shrunk, &alone) else { continue };
            if self.lock().would_keep(&kind, weight(shrunk)) {
                let Some(finding) = self.tester.finding(shrunk, alone, kind.clone(), &self.origin)? else { continue };
                self.keep(finding, weight(shrunk))?;
            }
            self.lock().count(kind, Some(shrunk));
            return Ok(true);
        }
        Ok(false)
    }

    fn first_that_fails(&self, mut candidates: Vec<Program>, failure: Kind) -> Result<Option<Program>, Stop> {
        // One that breaks down leaves no results of the others in its kernel.
        let size = if failure == Kind::Mismatch { self.generator.batch_size() as usize } else { 1 };
        let mut failures = vec![None; candidates.len()];
        for at in 0..candidates.len() {
            if failures[at].is_none() {
                let is_alike = |other: &usize| candidates[*other].elem() == candidates[at].elem();
                let places: Vec<usize> = (at..candidates.len()).filter(is_alike).take(size).collect();
                let found = self.failures(&Vec::from_iter(places.iter().map(|place| &candidates[*place])))?;
                places.into_iter().zip(found).for_each(|(place, found)| failures[place] = Some(found));
            }
            if failures[at] == Some(Some(failure)) {
                return Ok(Some(candidates.swap_remove(at)));
            }
        }
        Ok(None)
    }

    /// How each fails, if it does.
    fn failures(&self, programs: &[&Program]) -> Result<Vec<Option<Kind>>, Stop> {
        let results = self.tester.run(programs)?;
        if results.is_err() && programs.len() > 1 {
            let (left, right) = programs.split_at(programs.len() / 2);
            return Ok([self.failures(left)?, self.failures(right)?].concat());
        }
        Ok((0..programs.len()).map(|place| failure_of(&results, place)).collect())
    }

    /// For a kernel that fails though none of its programs does alone.
    fn follow_up_together(&self, programs: &[&Program], failure: Kind) -> Result<(), Stop> {
        let kind = FaultKind::together(failure);
        if self.lock().would_keep(&kind, usize::MAX) {
            let programs = self.fewest_that_fail(programs.to_vec(), failure)?;
            // A result that is left to chance may have been right when the program first ran alone.
            if let [program] = programs[..] {
                self.unrepeatable.fetch_add(u64::from(!self.follow_up(program, failure)?), Relaxed);
                return Ok(());
            }
            let summary = format!("{} programs fail in one kernel, and none does alone", programs.len());
            let Some(finding) = self.tester.write_up(&programs, kind.clone(), summary, &self.origin, String::new())?
            else {
                self.unrepeatable.fetch_add(1, Relaxed);
                return Ok(());
            };
            self.keep(finding, programs.len())?;
        }
        self.lock().count(kind, None);
        Ok(())
    }

    /// Takes out ever shorter runs of programs.
    fn fewest_that_fail<'a>(&self, mut programs: Vec<&'a Program>, failure: Kind) -> Result<Vec<&'a Program>, Stop> {
        let fails = |programs: &[&Program]| {
            let results = self.tester.run(programs)?;
            Ok::<_, Stop>((0..programs.len()).any(|place| failure_of(&results, place) == Some(failure)))
        };
        let mut length = if fails(&programs)? { programs.len() / 2 } else { 0 };
        while length > 0 {
            let mut start = 0;
            while start < programs.len() && length < programs.len() {
                let rest = [&programs[..start], programs.get(start + length..).unwrap_or_default()].concat();
                if fails(&rest)? { programs = rest } else { start += length }
            }
            length /= 2;
        }
        Ok(programs)
    }

    /// Writes the finding at once, so that a hunt which is killed loses nothing. It replaces those that it covers.
    fn keep(&self, Finding { kind, summary, spec, proof }: Finding, weight: usize) -> Result<(), Stop> {
        let mut groups = self.lock();
        if !groups.would_keep(&kind, weight) {
            return Ok(());
        }
        if kind.failure == Kind::Compile && LACK_WORDS.iter().any(|words| summary.contains(words)) {
            groups.all.push(Group { kind, programs: 0, standing: Standing::Lacking(summary) });
            return Ok(());
        }
        let replaced = groups.take_covered_by(&kind);
        let write = || -> io::Result<PathBuf> {
            for group in &replaced {
                if let Standing::New(Kept { file, .. }) = &group.standing {
                    // The user may have taken them away already.
                    [file.clone(), file.with_extension("cpp")].into_iter().for_each(|file| _ = fs::remove_file(file));
                }
            }
            let stem = kind.to_string().replace(' ', "_").replace(':', "-");
            let stems = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
            let is_free = |file: &PathBuf| !file.exists() && !file.with_extension("cpp").exists();
            let file = stems.map(|stem| self.folder.join(stem + ".kdl")).find(is_free).expect("the names have no end");
            fs::write(self.folder.join(HOST_HEADER_NAME), HOST_HEADER)?;
            fs::write(file.with_extension("cpp"), proof).and(fs::write(&file, spec)).map(|()| file)
        };
        let file =
            write().map_err(|error| Stop::Internal(format!("cannot write to {}: {error}", self.folder.display())))?;
        let programs = replaced.iter().map(|group| group.programs).sum();
        groups.all.push(Group { kind, programs, standing: Standing::New(Kept { file, summary, weight }) });
        Ok(())
    }
}
