//! From a program that fails to a short spec that fails too, with a control that passes.

use super::kinds::{FaultKind, MARK, family};
use super::operations::Dialect;
use super::program::{Program, THREADS};
use super::shrink::simpler;
use super::tester::{Breakdown, Results, Stop, Tester, failure_of};
use super::write::{Check, Data, in_one_line, proof, value};
use crate::outcome::{Kind, Outcome};

pub(super) struct Finding {
    pub kind: FaultKind,
    /// What goes wrong, in a line.
    pub summary: String,
    pub spec: String,
    /// The same for the host's compiler.
    pub proof: String,
}

/// The options that take out one of the compiler's stages, the last one first, each with what a pass then shows.
fn gentler_options(dialect: Dialect) -> &'static [(&'static str, &'static str)] {
    match dialect {
        Dialect::Cuda => &[("--ptxas-options=-O0", "with ptxas's optimiser off"), ("-G", "with every optimiser off")],
        Dialect::Hip => &[("-O1", "with less optimisation"), ("-O0", "with the optimiser off")],
        Dialect::Wgsl | Dialect::Formula => &[],
    }
}

impl Tester {
    /// Writes up a program that has failed alone, with these results. `origin` says how it was found.
    pub fn finding(
        &self,
        program: &Program,
        results: Results,
        kind: FaultKind,
        origin: &str,
    ) -> Result<Option<Finding>, Stop> {
        let got = results.as_ref().ok().and_then(|wrong| wrong[0].as_ref());
        let wrong = (0..THREADS).filter(|at| got.is_none_or(|got| got[*at] != program.expected[*at]));
        let thread = wrong.min_by_key(|thread| inputs_of(program, *thread).len()).expect("one is wrong");
        // The fault may need threads that differ.
        let narrowed = program.with_threads(&[thread]);
        let (program, thread, results) = match self.run(&[&narrowed])? {
            again if failure_of(&again, 0) == Some(kind.failure) => (&narrowed, 0, again),
            _ => (program, thread, results),
        };
        let (code, elem) = (in_one_line(program, self.dialect), program.elem());
        let summary = match results.map(|mut wrong| wrong.remove(0).unwrap_or_default()) {
            Ok(got) => {
                let thread = if got[thread] == program.expected[thread] { first_wrong(program, &got) } else { thread };
                let [got, right] = [got[thread], program.expected[thread]].map(|bits| value(elem, bits));
                format!("`{code}` gives {got} and not {right}{}", inputs_of(program, thread))
            }
            Err(Breakdown { message, .. }) => format!("`{code}`: {message}"),
        };
        self.write_up(&[program], kind, summary, origin, self.control(program)?)
    }

    /// The finding, if its spec fails when it is run as any other.
    pub fn write_up(
        &self,
        programs: &[&Program],
        kind: FaultKind,
        summary: String,
        origin: &str,
        control: String,
    ) -> Result<Option<Finding>, Stop> {
        let check = Check::of(programs, self.dialect);
        let summary = crate::report::text::escape_controls(&summary);
        let (definition, text) = (check.definition(Data::Written), check.text(&kind.to_string(), Data::Written));
        let spec = format!("// {summary}\n// {origin}\n{MARK} {kind}\n\n{definition}{text}{control}");
        let fails = matches!(self.outcome_of(spec.clone())?, Outcome::Failed(failure) if failure.kind != Kind::Spec);
        Ok(fails.then(|| Finding { kind, summary, spec, proof: proof(programs) }))
    }

    /// A check that passes with as little changed as possible, after a blank line; or nothing.
    fn control(&self, program: &Program) -> Result<String, Stop> {
        let passes = |spec: String| Ok::<_, Stop>(matches!(self.outcome_of(spec)?, Outcome::Passed(_)));
        let programs = [program];
        for (options, effect) in gentler_options(self.dialect) {
            let check = Check { options: Some(options), ..Check::of(&programs, self.dialect) };
            let text = check.text(&format!("control: {effect}"), Data::Written);
            if passes(check.definition(Data::Written) + &text)? {
                return Ok(format!("\n{text}"));
            }
        }
        // One that only loads and stores would show nothing.
        let does_work = |other: &Program| other.body.nodes().any(|node| family(node).is_some());
        let is_like = |other: &&Program| other.elem() == program.elem() && other.expected == program.expected;
        for other in simpler(program, self.dialect).iter().rev().filter(is_like).filter(|it| does_work(it)).take(3) {
            let programs = [other];
            let check = Check { kernel: "control", ..Check::of(&programs, self.dialect) };
            let text = check.definition(Data::Written)
                + &check.text("control: the same value from a simpler program", Data::Written);
            if passes(text.clone())? {
                return Ok(format!("\n{text}"));
            }
        }
        Ok(String::new())
    }
}

fn first_wrong(program: &Program, got: &[u64]) -> usize {
    got.iter().zip(&program.expected).position(|(got, expected)| got != expected).unwrap_or(0)
}

/// As ` for a = 1, b = (2, 3)`.
fn inputs_of(program: &Program, thread: usize) -> String {
    let named = program.inputs.iter().enumerate().map(|(id, input)| {
        let components = input.values.iter().skip(thread).step_by(THREADS).map(|bits| value(input.ty.elem, *bits));
        let (name, components) = (super::write::input_name(id), Vec::from_iter(components).join(", "));
        let (start, [open, close]) =
            (if id == 0 { " for" } else { "," }, if input.ty.width > 1 { ["(", ")"] } else { [""; 2] });
        format!("{start} {name} = {open}{components}{close}")
    });
    named.collect()
}
