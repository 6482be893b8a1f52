//! What a member carries on with while its own provider is out, and for how long.

use std::{fmt, str::FromStr, time::Duration};

use harness_proto::{Error, Name, Result, limits};

use super::{
    bounds::Bounds,
    budget::Budget,
    node::{Capability, Node},
    team::Session,
    turn::{Failing, Fault},
};

/// Failed turns in a row that count as an outage.
const OUTAGE: i64 = 3;

/// `PROVIDER` or `PROVIDER:MODEL`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fallback {
    pub provider: Name,
    pub model: Option<String>,
}

impl Session {
    /// `place` is in its fallbacks, from 1. Any other stands for its own provider.
    pub fn on(&self, place: i64) -> Fallback {
        let fallback = usize::try_from(place - 1).ok().and_then(|index| self.fallbacks.get(index));
        fallback.cloned().unwrap_or(Fallback { provider: self.provider.clone(), model: self.model.clone() })
    }

    /// The first place after `place` whose spending `budget` can see as well as that of its own provider.
    pub fn next_fallback(&self, place: i64, node: &Node, budget: Budget) -> Option<i64> {
        (place + 1..=self.fallbacks.len() as i64).find(|next| self.can_use(*next, node, budget))
    }

    pub fn can_use(&self, place: i64, node: &Node, budget: Budget) -> bool {
        let reports = |Fallback { provider, model }: Fallback| {
            let offered = node.offered(&provider).filter(|it| it.permissions.contains(&self.permission))?;
            Some((offered.has_price(model.as_deref()), offered.can(Capability::Tokens)))
        };
        let Some((cost, tokens)) = reports(self.on(place)) else { return false };
        let (own_cost, own_tokens) = reports(self.on(0)).unwrap_or_default();
        let hides_cost = own_cost && !cost && budget.microdollars.or(budget.work_microdollars).is_some();
        let hides_tokens = own_tokens && !tokens && budget.tokens.is_some();
        !(hides_cost || hides_tokens)
    }
}

/// How long to stay away from a provider that fails like this. `None` if it is better to wait for it.
pub fn time_away(failing: &Failing, bounds: Bounds) -> Option<Duration> {
    let unknown = bounds.park * 30;
    match failing.fault {
        Fault::Limit => Some(failing.resets_in.unwrap_or(unknown)).filter(|delay| *delay > bounds.park),
        Fault::Lasting => Some(unknown),
        Fault::Passing => (failing.times >= OUTAGE.min(bounds.retries + 1)).then_some(unknown),
    }
}

impl FromStr for Fallback {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (provider, model) = text.split_once(':').unwrap_or((text, ""));
        let model = limits::sized("the model", model.trim().to_owned(), limits::MODEL_BYTES)?;
        let provider = Name::parse("fallback's provider", provider.trim())?;
        Ok(Self { provider, model: Some(model).filter(|model| !model.is_empty()) })
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.provider)?;
        self.model.iter().try_for_each(|model| write!(f, ":{model}"))
    }
}
