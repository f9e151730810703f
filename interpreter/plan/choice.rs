//! `if`, `else-if` and `else`, wherever they stand.

use super::scope::{PlanResult, Scope};
use crate::expr::Stop;
use crate::spec::Node;

/// Follows one `if`, its `else-if`s and its `else`.
#[derive(Default)]
pub(super) struct Choice {
    is_made: bool,
    /// Why an earlier branch's condition could not be decided. If this is set, later branches cannot be decided either.
    undecided: Option<String>,
}

impl Choice {
    pub fn is_branch(node: &Node) -> bool {
        matches!(node.name.as_str(), "if" | "else-if" | "else") && node.block.is_some()
    }

    pub fn takes(&mut self, branch: &Node, scope: &Scope<'_>) -> PlanResult<bool> {
        if branch.name == "if" {
            *self = Choice::default();
        }
        let takes = match (&self.undecided, branch.args.first()) {
            (Some(reason), _) => Err(Stop::Skip(reason.clone())),
            _ if self.is_made => Ok(false),
            (None, condition) => condition.map_or(Ok(true), |condition| scope.truth(condition)),
        };
        match &takes {
            Ok(takes) => self.is_made |= takes,
            Err(Stop::Skip(reason)) => self.undecided = Some(reason.clone()),
            Err(_) => {}
        }
        takes
    }

    /// Replaces each `if`, `else-if` and `else` block among the nodes with the contents of the branch that is taken.
    pub fn flatten<'n>(nodes: &'n [Node], scope: &Scope<'_>) -> PlanResult<Vec<&'n Node>> {
        let (mut choice, mut chosen) = (Choice::default(), Vec::new());
        for node in nodes {
            if !Choice::is_branch(node) {
                chosen.push(node);
            } else if choice.takes(node, scope)? {
                chosen.extend(Choice::flatten(node.children(), scope)?);
            }
        }
        Ok(chosen)
    }
}

/// Why a guard rules a check out.
pub(super) fn ruled_out(guard: &Node, scope: &Scope<'_>) -> String {
    let reason = guard.prop("reason").map(|reason| format!("{}: ", reason.text())).unwrap_or_default();
    let condition = guard.args.first().map(|condition| format!(" {}", condition.text())).unwrap_or_default();
    format!("{reason}`{}{condition}` does not hold on {}", guard.name, scope.device_words())
}
