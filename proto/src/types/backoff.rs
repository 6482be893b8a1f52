//! The one jittered, exponential delay between retries.

use std::time::Duration;

use backon::ExponentialBuilder;

const FIRST: Duration = Duration::from_millis(50);

/// Delays that double up to `longest`, and never run out.
pub fn backoff(longest: Duration) -> ExponentialBuilder {
    // The jitter adds up to as much again to each.
    let delays = ExponentialBuilder::new().with_min_delay(FIRST).with_max_delay(longest / 2);
    delays.with_jitter().without_max_times()
}
