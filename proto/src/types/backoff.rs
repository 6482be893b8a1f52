//! The one jittered, exponential delay between retries.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: FIRST, longest }
    }

    pub fn reset(&mut self) {
        self.next = FIRST;
    }

    /// Sleeps for between half and all of the current delay, and doubles it.
    pub async fn wait(&mut self) {
        let delay = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = (self.next * 2).min(self.longest);
        tokio::time::sleep(delay).await;
    }
}
