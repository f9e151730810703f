//! Says when long work should show that it is still going on.

use std::time::Duration;

/// It is due after 5 s, then at ever longer gaps, and in the end once a minute.
#[derive(Default)]
pub(crate) struct Reminder {
    last: Duration,
}

impl Reminder {
    pub fn is_due(&mut self, elapsed: Duration) -> bool {
        let is_due = elapsed >= self.last + self.last.clamp(Duration::from_secs(5), Duration::from_secs(60));
        if is_due {
            self.last = elapsed;
        }
        is_due
    }
}
