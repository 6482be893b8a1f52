//! Rate limits. Each replica counts for itself.

use std::{hash::Hash, net::IpAddr, num::NonZeroU32, time::Duration};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use harness_proto::{Code, Result};
use tokio::time::sleep;
use uuid::Uuid;

use crate::identity::{Claim, Credential};

#[derive(Clone, Copy)]
pub struct Rates {
    /// From one person or member; and renewals of certificates, from one address.
    pub calls_per_second: NonZeroU32,
    /// From one address.
    pub enrolments_per_minute: NonZeroU32,
}

pub struct Limiter {
    rates: Rates,
    calls: DefaultKeyedRateLimiter<Uuid>,
    renewals: DefaultKeyedRateLimiter<Option<IpAddr>>,
    enrolments: DefaultKeyedRateLimiter<Option<IpAddr>>,
}

impl Limiter {
    pub fn new(rates: Rates) -> Self {
        let calls = Quota::per_second(rates.calls_per_second);
        Self {
            rates,
            calls: RateLimiter::keyed(calls),
            renewals: RateLimiter::keyed(calls),
            enrolments: RateLimiter::keyed(Quota::per_minute(rates.enrolments_per_minute)),
        }
    }

    /// A daemon's own calls are not counted: they report for all of its sessions, one at a time.
    pub fn call(&self, credential: Credential) -> Result<Credential> {
        if !matches!(credential.claim, Claim::Node(..)) {
            admit(&self.calls, credential.caller_id(), self.rates.calls_per_second, "calls a second")?;
        }
        Ok(credential)
    }

    pub fn renewal(&self, from: Option<IpAddr>) -> Result<()> {
        admit(&self.renewals, from, self.rates.calls_per_second, "renewals a second")
    }

    pub fn enrolment(&self, from: Option<IpAddr>) -> Result<()> {
        admit(&self.enrolments, from, self.rates.enrolments_per_minute, "enrolments a minute")
    }

    /// Never returns.
    pub async fn prune(&self) {
        loop {
            sleep(Duration::from_mins(1)).await;
            self.calls.retain_recent();
            self.renewals.retain_recent();
            self.enrolments.retain_recent();
        }
    }
}

fn admit<K: Clone + Eq + Hash>(
    limiter: &DefaultKeyedRateLimiter<K>,
    key: K,
    most: NonZeroU32,
    what: &str,
) -> Result<()> {
    limiter.check_key(&key).map_err(|_| {
        Code::LimitExceeded
            .because(format!("you have made more than {most} {what}"), "Slow down, and try again.")
    })
}
