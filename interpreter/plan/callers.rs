//! The `repeat`s and `do`s through which a step was reached.

use crate::spec::Span;

/// The innermost so many are shown.
const MOST_SHOWN: usize = 8;

/// A place among a plan's [`Callers`]. `None` stands for the check itself.
pub(crate) type CallerId = Option<u32>;

#[derive(Default)]
pub(crate) struct Callers(Vec<Caller>);

struct Caller {
    span: Span,
    /// Of a `repeat`.
    round: Option<Round>,
    outer: CallerId,
}

pub(super) struct Round {
    /// From 0.
    pub number: u64,
    pub count: u64,
    /// Its `as=`.
    pub counter: Option<Span>,
}

impl Callers {
    pub(super) fn add(&mut self, span: &Span, round: Option<Round>, outer: CallerId) -> CallerId {
        self.0.push(Caller { span: span.clone(), round, outer });
        Some(self.0.len() as u32 - 1)
    }

    fn outwards(&self, innermost: CallerId) -> impl Iterator<Item = &Caller> {
        let caller = |id: CallerId| self.0.get(id? as usize);
        std::iter::successors(caller(innermost), move |inner| caller(inner.outer))
    }

    /// As ``in `repeat 100 as=k` at a.kdl:3, with k=37``, from the innermost outwards.
    pub fn lines(&self, innermost: CallerId) -> Vec<String> {
        let line = |caller: &Caller| {
            let round = caller.round.as_ref().map(|round| format!(", {}", round.words())).unwrap_or_default();
            format!("in {}{round}", caller.span.cite())
        };
        let mut lines = Vec::from_iter(self.outwards(innermost).take(MOST_SHOWN).map(line));
        let more = self.outwards(innermost).skip(MOST_SHOWN).count();
        lines.extend((more > 0).then(|| format!("in {more} more")));
        lines
    }

    /// As `, with k=37`, for each `repeat` from the innermost outwards.
    pub fn round(&self, innermost: CallerId) -> String {
        let rounds = self.outwards(innermost).filter_map(|caller| caller.round.as_ref());
        rounds.take(MOST_SHOWN).map(|round| format!(", {}", round.words())).collect()
    }
}

impl Round {
    fn words(&self) -> String {
        match &self.counter {
            Some(counter) => format!("with {}={}", counter.text().trim_matches('"'), self.number),
            None => format!("in round {} of {}", self.number + 1, self.count),
        }
    }
}
