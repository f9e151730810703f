//! Decides every wait between a check's steps, for runs and for benchmarks. It only decides: the caller waits.
//!
//! The main queue and the streams never have work at the same time, so a step with no `stream=` comes after all that
//! stands above it and before all that stands below. Streams are not ordered against each other.

use std::collections::BTreeSet;

use crate::plan::effects::{Effects, Queue};
use crate::plan::model::StreamId;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    /// Each step on the main queue is waited for, so that its error is reported at that step.
    StepByStep,
    /// Steps on the main queue follow each other with no wait, as a benchmark needs.
    BackToBack,
}

pub(super) struct Order {
    pace: Pace,
    is_main_busy: bool,
    busy_streams: BTreeSet<StreamId>,
}

impl Order {
    /// For a device that is idle.
    pub fn new(pace: Pace) -> Order {
        Order { pace, is_main_busy: false, busy_streams: BTreeSet::new() }
    }

    /// Work may still be running.
    pub fn is_busy(&self) -> bool {
        self.is_main_busy || !self.busy_streams.is_empty()
    }

    /// Whether the host must wait for the whole device before it issues the step.
    pub fn waits_before(&mut self, step: &Effects<'_>) -> bool {
        let waits = match step.queue {
            _ if step.needs_idle_device => self.is_busy(),
            Queue::Host | Queue::Wait(_) => false,
            Queue::Main => !self.busy_streams.is_empty(),
            Queue::Stream(_) => self.is_main_busy,
        };
        if waits {
            self.device_is_idle();
        }
        waits
    }

    /// Notes that the step has been issued, and says whether the host must now wait for the whole device.
    pub fn waits_after(&mut self, step: &Effects<'_>) -> bool {
        match step.queue {
            Queue::Host => {}
            Queue::Main if self.pace == Pace::StepByStep => return true,
            Queue::Main => self.is_main_busy = true,
            Queue::Stream(stream) => _ = self.busy_streams.insert(stream),
            // No wait of gpuspec's own follows, so a `sync` that returns too early shows in the results.
            Queue::Wait(Some(stream)) => _ = self.busy_streams.remove(&stream),
            Queue::Wait(None) => self.device_is_idle(),
        }
        false
    }

    pub fn device_is_idle(&mut self) {
        *self = Order::new(self.pace);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::Sample;

    /// The steps' first words, with `WAIT` wherever the host waits.
    fn waits(steps: &str, pace: Pace) -> String {
        let prepared =
            Sample::check(&format!("buffer x u8 9; stream s; stream t; {steps}; expect x 0")).prepared("cpu");
        let (mut order, mut words) = (Order::new(pace), Vec::new());
        for (step, place) in prepared.plan.all_steps().zip(&prepared.places).skip(3) {
            words.extend(order.waits_before(&step.effects()).then_some("WAIT"));
            words.push(place.text().split(' ').next().unwrap());
            words.extend(order.waits_after(&step.effects()).then_some("WAIT"));
        }
        words.join(" ")
    }

    #[test]
    fn a_run_waits_only_where_a_step_needs_it() {
        for (steps, expected) in [
            ("memset x 0; memset x 0 stream=s", "memset WAIT memset WAIT expect"),
            ("memset x 0 stream=s; memset x 0", "memset WAIT memset WAIT expect"),
            ("write x 0 stream=s; compute x 0 stream=t; launch iota x stream=s", "write compute launch WAIT expect"),
            (
                "memset x 0 stream=s; stream u; buffer y u8 9 fill=1; assert #true",
                "memset stream buffer assert WAIT expect",
            ),
            (r#"memset x 0 stream=s; buffer y u8 9 fill="got(x)""#, "memset WAIT buffer expect"),
            (r#"memset x 0 stream=s; write x "got(x)" stream=s"#, "memset WAIT write WAIT expect"),
            ("buffer y u8 9; memset y 0 stream=s; free y", "buffer memset WAIT free expect"),
            ("memset x 0 stream=s; bench { memset x 0 stream=t; }", "memset WAIT bench memset WAIT expect"),
            ("memset x 0 stream=s; sync s", "memset sync expect"),
            ("memset x 0 stream=s; memset x 0 stream=t; sync s", "memset memset sync WAIT expect"),
            ("memset x 0 stream=s; memset x 0 stream=t; sync", "memset memset sync expect"),
            ("memset x 0 stream=s; memset x 0 stream=s fails=launch", "memset WAIT memset WAIT expect"),
        ] {
            assert_eq!(waits(steps, Pace::StepByStep), expected, "{steps}");
        }
    }

    #[test]
    fn a_benchmark_waits_only_between_the_main_queue_and_streams() {
        let steps = "memset x 0; compute x 0; memset x 0 stream=s; memset x 0 stream=t; memset x 0";
        assert_eq!(waits(steps, Pace::BackToBack), "memset compute WAIT memset memset WAIT memset WAIT expect");
    }
}
