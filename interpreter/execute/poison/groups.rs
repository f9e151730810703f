//! Groups the buffers that copies connect, and finds the groups in which poison costs too much to follow.

use std::sync::Arc;

use gpuspec_backends::Elem;

use super::map::{Candidate, Growth};
use crate::expr::BufferId;

/// Copies add candidates, and each must be searched for in all that is read. A group whose copies pass either of these
/// limits gets uniform poison, which has one candidate however it is copied.
const MOST_CANDIDATES: usize = 16;
const MOST_WORK: usize = 1 << 18;

/// A union-find structure. A group is named by its root, which holds the whole group's cost.
pub(super) struct CopyGroups {
    parents: Vec<BufferId>,
    costs: Vec<Growth>,
}

impl CopyGroups {
    pub fn new(buffers: usize) -> CopyGroups {
        CopyGroups { parents: (0..buffers).collect(), costs: vec![Growth::default(); buffers] }
    }

    fn root(&mut self, mut buffer: BufferId) -> BufferId {
        while self.parents[buffer] != buffer {
            self.parents[buffer] = self.parents[self.parents[buffer]];
            buffer = self.parents[buffer];
        }
        buffer
    }

    /// Notes a copy. `follow` moves its poison and says what that cost; it is left out once the group costs too much.
    pub fn copy(&mut self, from: BufferId, to: BufferId, follow: impl FnOnce() -> Growth) {
        let (other, root) = (self.root(from), self.root(to));
        if other != root {
            self.parents[other] = root;
            self.costs[root] = self.costs[root].and(self.costs[other]);
        }
        if !self.is_too_costly(root) {
            self.costs[root] = self.costs[root].and(follow());
        }
    }

    fn is_too_costly(&self, root: BufferId) -> bool {
        self.costs[root].most_candidates > MOST_CANDIDATES || self.costs[root].work > MOST_WORK
    }

    /// For each buffer, its group's one candidate if that needs uniform poison.
    pub fn uniform(&mut self, elems: &[Elem]) -> Arc<[Option<Candidate>]> {
        let roots: Vec<BufferId> = (0..elems.len()).map(|buffer| self.root(buffer)).collect();
        let mut grains = vec![usize::MAX; elems.len()];
        roots.iter().zip(elems).for_each(|(&root, elem)| grains[root] = elem.size().min(grains[root]));
        let candidate =
            |root| self.is_too_costly(root).then(|| Candidate { buffer: root, shift: 0, grain: grains[root] });
        roots.into_iter().map(candidate).collect()
    }
}
