//! What planning gives the runner, and the settings that go into it.

use std::sync::Arc;
use std::time::Duration;

use gpuspec_backends::GeneratedKernel;

use super::callers::Callers;
use super::kernel::Kernel;
use super::model::Plan;
use super::scope::{PlanResult, Scope};
use crate::outcome::Kind;
use crate::spec::{Entry, Node, Span};

/// A plan, with what the runner needs to run it and to explain its outcome.
pub(crate) struct Prepared {
    pub plan: Plan,
    /// Where each step stands, by its id.
    pub places: Vec<Span>,
    pub callers: Callers,
    pub kernels: Vec<Kernel>,
    /// What its formulas and built-in kernels become. The runner fills this in.
    pub generated: Vec<Arc<GeneratedKernel>>,
    pub timeout: Duration,
    pub xfails: Vec<Xfail>,
    /// Nothing that it checks comes from the device's work.
    pub host_only: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Xfail {
    pub reason: String,
    pub kind: Option<Kind>,
    /// Words that the failure must have.
    pub message: Option<String>,
    pub span: Span,
}

impl Xfail {
    /// `None` where its condition does not hold.
    pub(super) fn of(node: &Node, scope: &Scope<'_>) -> PlanResult<Option<Xfail>> {
        let holds = node.args.first().map_or(Ok(true), |condition| scope.truth(condition))?;
        Ok(holds.then(|| Xfail {
            reason: node.prop("reason").map_or("marked `xfail`", Entry::text).to_owned(),
            kind: node.prop("kind").and_then(kind_named),
            message: node.prop("message").map(|words| words.text().to_owned()),
            span: node.span.clone(),
        }))
    }
}

pub(super) fn kind_named(entry: &Entry) -> Option<Kind> {
    Kind::ALL.into_iter().find(|kind| kind.name() == entry.text())
}

/// What a check gets from the file and the blocks around it.
#[derive(Clone)]
pub(super) struct InheritedSettings {
    /// How many of the file's lets stand before it.
    pub order: usize,
    pub skip: Option<String>,
    pub timeout: Option<f64>,
    pub xfails: Vec<Xfail>,
}

impl InheritedSettings {
    pub fn at(order: usize) -> InheritedSettings {
        InheritedSettings { order, skip: None, timeout: None, xfails: Vec::new() }
    }
}
