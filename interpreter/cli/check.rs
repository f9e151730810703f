//! `gpuspec check`: validation with no device, and what a chip would make of the specs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::ArgAction;
use gpuspec_backends::DeviceInfo;

use super::specs::Specs;
use crate::export::{Emitter, Trouble};
use crate::front::console::{Console, Ended, Error, complain, diagnose, print, tell};
use crate::outcome::{Kind, Outcome};
use crate::plan::{self, Planned, Planner, Prepared, Settings};
use crate::process::Reminder;
use crate::report::Exit;
use crate::report::text::{counted, escape_controls};
use crate::run::compilers::Compilers;
use crate::run::{Attempt, CacheOptions, PlanOptions};
use crate::spec::{Problem, Trial};
use crate::target::Table;
use crate::validate::{LikelyErrors, validate};

#[derive(Debug, clap::Args)]
#[group(id = "check")]
#[command(mut_arg("paths", |paths| paths.required(true).help("Spec files, and folders of them")))]
pub(super) struct Args {
    /// Show what would run or be skipped on this chip, as gfx942 or sm_90, or on wgpu or cpu; repeatable
    #[arg(long, value_name = "T", action = ArgAction::Append, value_delimiter = ',')]
    target: Vec<String>,
    /// Also put each source kernel through the vendor's compiler for each target
    #[arg(long, requires = "target")]
    compile: bool,
    /// Show the compiler's whole log for each kernel that it refuses
    #[arg(long, requires = "compile")]
    log: bool,
    /// Write each kernel here as source, binary and disassembly, formulas and built-in kernels too
    #[arg(long, value_name = "DIR", requires = "compile", value_hint = clap::ValueHint::DirPath)]
    emit: Option<PathBuf>,
    /// Also show the steps of each trial, with their types and sizes worked out
    #[arg(long, requires = "target")]
    steps: bool,
    /// Print only problems and the summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    cache: CacheOptions,
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    plan: PlanOptions,
}

/// What the targets have brought out.
#[derive(Default)]
struct Findings {
    spec_errors: Vec<Problem>,
    compile_errors: Vec<Problem>,
    /// What the compilers printed about those errors.
    logs: Vec<String>,
    /// Why some kernels could not be put through a compiler.
    uncompiled: BTreeSet<String>,
}

pub(super) fn run(args: Args) -> Ended {
    let synthetic_device = |name: &String| {
        Table::builtin()
            .synthetic_device(name)
            .map_err(|unknown| Error::usage(format!("--target {name}: {}; {}", unknown.message, unknown.help)))
    };
    let devices = args.target.iter().map(synthetic_device).collect::<Result<Vec<_>, _>>()?;
    let settings = Arc::new(args.plan.settings());
    let suite = args.specs.gather(&settings)?;
    diagnose(&validate(&suite, &settings, args.plan.strict, LikelyErrors::Refuse, &tell)?);
    if let Some(why) = args.specs.nothing_chosen(&suite) {
        return Err(Error::untested(why.replace("tested", "checked")));
    }
    let (compilers, mut findings) = (Compilers::new(args.cache.folder(), None), Findings::default());
    for (name, device) in args.target.iter().zip(devices) {
        on_target(&args, name, device, &suite.chosen, &settings, &compilers, &mut findings)?;
    }
    diagnose(&[&findings.spec_errors[..], &findings.compile_errors].concat());
    if args.log {
        findings
            .logs
            .iter()
            .flat_map(|log| log.lines())
            .for_each(|line| tell(&escape_controls(&line.replace('\t', " "))));
    } else if !findings.logs.is_empty() {
        tell("`--log` shows the compiler's whole log");
    }
    findings.uncompiled.iter().for_each(|why| complain(&format!("kernels were not compiled: {why}")));
    Ok(match findings {
        Findings { spec_errors, .. } if !spec_errors.is_empty() => Exit::Usage,
        Findings { compile_errors, .. } if !compile_errors.is_empty() => Exit::Failed,
        Findings { uncompiled, .. } if !uncompiled.is_empty() => Exit::NothingTested,
        _ => {
            let files: BTreeSet<usize> = suite.chosen.iter().map(|trial| trial.file.id).collect();
            print(&format!(
                "no errors in {} of {}",
                counted(suite.chosen.len(), "trial"),
                counted(files.len(), "file")
            ))?;
            Exit::Success
        }
    })
}

fn on_target(
    args: &Args,
    name: &str,
    device: DeviceInfo,
    trials: &[Trial],
    settings: &Arc<Settings>,
    compilers: &Compilers,
    findings: &mut Findings,
) -> Result<(), Error> {
    let mut emitter = args.emit.as_ref().map(|folder| Emitter::new(folder, name, &device, compilers));
    let mut planner = Planner::new(device, settings.clone());
    let (mut runs, mut skips, mut to_compile) = (0, 0, Vec::new());
    for trial in trials {
        let lines = match planner.plan(trial) {
            Planned::Wrong { problem, .. } => {
                findings.spec_errors.push(problem);
                continue;
            }
            Planned::Skip(reason) => {
                skips += 1;
                vec![format!("SKIP  {}  ({name})  {reason}", trial.name)]
            }
            Planned::Run(prepared) => {
                runs += 1;
                let mut lines = vec![format!("RUN   {}  ({name})  {}", trial.name, outline(&prepared))];
                lines.extend(
                    plan::describe_steps(&prepared).filter(|_| args.steps).map(|step| format!("          {step}")),
                );
                emitter.iter_mut().for_each(|emitter| emitter.add(&trial.name, &prepared));
                if args.compile && !prepared.kernels.is_empty() {
                    prepared.kernels.iter().for_each(|kernel| compilers.request(&kernel.source));
                    to_compile.push(prepared);
                }
                lines
            }
        };
        lines.iter().filter(|_| !args.quiet).try_for_each(|line| print(escape_controls(line).trim_end()))?;
    }
    let mut summary = format!("{name}: {runs} would run, {skips} would be skipped");
    if args.compile {
        wait_for(compilers, name);
        let compiled = compile(name, &to_compile, compilers, findings);
        summary += &format!("; {} compiled", counted(compiled, "kernel"));
    }
    if let Some(emitter) = emitter {
        let (written, troubles) = emitter.finish().map_err(Error::internal)?;
        for trouble in troubles {
            match trouble {
                Trouble::Uncompiled(why) => drop(findings.uncompiled.insert(why)),
                Trouble::Refused(problem) => findings.compile_errors.push(problem),
            }
        }
        summary += &format!("; {written}");
    }
    print(&escape_controls(&summary))
}

/// Shows how far they are: as a bar on a terminal, and otherwise as a line now and then.
fn wait_for(compilers: &Compilers, target: &str) {
    let (began, mut reminder, mut console, mut earlier) = (Instant::now(), Reminder::default(), None, None);
    compilers.finish(|done, asked| {
        // Those of the earlier targets do not count.
        let earlier = *earlier.get_or_insert(done);
        let (done, asked) = (done - earlier, asked - earlier);
        let console = console.get_or_insert_with(|| Console::new(true, asked));
        console.show_progress(done as u64, escape_controls(&format!("kernels for {target}")));
        if !console.has_bar() && reminder.is_due(began.elapsed()) {
            tell(&escape_controls(&format!("compiling for {target}: {done} of {} done", counted(asked, "kernel"))));
        }
    });
}

/// The types of its buffers, and whether it is expected to fail.
fn outline(prepared: &Prepared) -> String {
    let types: BTreeSet<_> = prepared.plan.buffers.iter().filter(|it| !it.is_host).map(|layout| layout.elem).collect();
    let xfail =
        prepared.xfails.first().map(|xfail| format!("; expected to fail: {}", xfail.reason)).unwrap_or_default();
    types.into_iter().map(|elem| elem.name()).collect::<Vec<_>>().join(" ") + &xfail
}

/// Gives the number of distinct kernels that compiled.
fn compile(target: &str, plans: &[Box<Prepared>], compilers: &Compilers, findings: &mut Findings) -> usize {
    let mut compiled = std::collections::HashSet::new();
    for prepared in plans {
        for (index, kernel) in prepared.kernels.iter().enumerate() {
            let Ok(compilation) = compilers.get(&kernel.source) else { continue };
            compiled.extend(
                matches!(compilation, crate::run::compilers::Compilation::Done { .. }).then_some(&kernel.source),
            );
            match Attempt::at_compiler(prepared, index, &compilation) {
                Some(Attempt { outcome: Outcome::Skipped(why), .. }) => drop(findings.uncompiled.insert(why)),
                Some(Attempt { outcome: Outcome::Failed(failure), place, output, .. })
                    if !prepared.has_xfail_for(&failure, &output) =>
                {
                    let log = format!("the compiler's log of `{}` for {target}:\n{output}", kernel.name);
                    findings.logs.extend(Some(log).filter(|log| !output.is_empty() && !findings.logs.contains(log)));
                    let problem = Problem {
                        span: place,
                        help: failure.help,
                        ..Problem::new(format!("{target}: {}", failure.message))
                    };
                    (if failure.kind == Kind::Spec { &mut findings.spec_errors } else { &mut findings.compile_errors })
                        .push(problem);
                }
                _ => {}
            }
        }
    }
    compiled.len()
}
