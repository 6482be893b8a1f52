//! Holding one budget across machines. A Node that is cut off cannot know what the others spend, so in a Team with
//! helpers each turn may spend only its share, which is topped up as it reports. The shares never add up to more than
//! what is left, and that of a turn which is not heard from stays put by.

use harness_proto::ids::MembershipId;

use super::{Away, MemberState, Situation};
use crate::domain::{budget::Usage, team::Team};

/// A share is what is free, divided by this and by the number of agents. Larger puts less by for a Node that is lost,
/// and lets a turn go on for less long without a connection.
const PARTS: i64 = 8;

/// What a turn may spend in all. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub tokens: Option<i64>,
    pub microdollars: Option<i64>,
}

impl Share {
    pub fn is_used_up(self, spent: Usage) -> bool {
        self.tokens.is_some_and(|most| spent.tokens >= most)
            || self.microdollars.is_some_and(|most| spent.microdollars >= most)
    }
}

impl Situation {
    /// The limits, less what turns on Nodes that are offline may have spent unheard.
    pub fn within_reach(&self) -> Share {
        let unheard = self.put_by(|state| matches!(state.away, Some(Away::Offline | Away::Gone)));
        Share {
            tokens: self.budget.tokens.map(|limit| limit - unheard.tokens),
            microdollars: self.budget.microdollars.map(|limit| limit - unheard.microdollars),
        }
    }

    /// What is left in the shares of these members' turns.
    fn put_by(&self, counts: fn(&MemberState) -> bool) -> Usage {
        let left = |share: Option<i64>, spent: i64| (share.unwrap_or(0) - spent).max(0);
        let turns = self.members.values().filter(|state| counts(state)).filter_map(|state| state.turn);
        turns
            .map(|turn| Usage {
                tokens: left(turn.share.tokens, turn.spent.tokens),
                microdollars: left(turn.share.microdollars, turn.spent.microdollars),
                ..Usage::default()
            })
            .sum()
    }
}

pub struct Dealer {
    tokens: Purse,
    microdollars: Purse,
}

/// What is neither spent nor in a share, of one unit. `None` if there is no limit to hold.
struct Purse {
    free: Option<i64>,
    parts: i64,
}

impl Dealer {
    pub fn new(team: &Team, situation: &Situation) -> Self {
        let is_spread = team.members.iter().any(|it| it.helper().is_some())
            || situation.members.values().any(|state| state.away.is_some() && state.turn.is_some());
        let parts =
            PARTS * team.members.iter().filter(|member| member.session().is_some()).count().max(1) as i64;
        let (budget, taken): (_, Usage) =
            (situation.budget, [situation.used(), situation.put_by(|_| true)].into_iter().sum());
        let purse = |limit: Option<i64>, taken: i64| Purse {
            free: limit.filter(|_| is_spread).map(|limit| limit - taken),
            parts,
        };
        Self {
            tokens: purse(budget.tokens, taken.tokens),
            microdollars: purse(budget.microdollars, taken.microdollars),
        }
    }

    /// New shares for the open turns that are running low.
    pub fn top_up(&mut self, situation: &Situation) -> Vec<(MembershipId, Share)> {
        let turns =
            situation.members.iter().filter_map(|(member, state)| Some((*member, state.live_turn()?)));
        let topped_up = turns.filter_map(|(member, turn)| {
            let tokens = self.tokens.top_up(turn.share.tokens, turn.spent.tokens);
            let microdollars = self.microdollars.top_up(turn.share.microdollars, turn.spent.microdollars);
            Some((member, Share { tokens, microdollars })).filter(|(_, share)| *share != turn.share)
        });
        topped_up.collect()
    }

    /// For a new turn. `None` if nothing is free.
    pub fn deal(&mut self) -> Option<Share> {
        let is_empty = [self.tokens.free, self.microdollars.free].into_iter().flatten().any(|free| free <= 0);
        (!is_empty).then(|| Share {
            tokens: self.tokens.top_up(None, 0),
            microdollars: self.microdollars.top_up(None, 0),
        })
    }
}

impl Purse {
    fn top_up(&mut self, share: Option<i64>, spent: i64) -> Option<i64> {
        let free = self.free.as_mut()?;
        let more = (*free / self.parts).max(1).min((*free).max(0));
        if share.is_some_and(|share| more == 0 || share - spent > more / 2) {
            return share;
        }
        *free -= more;
        Some(share.unwrap_or(0).max(spent) + more)
    }
}

#[cfg(test)]
mod tests {
    use harness_proto::ids::TeamId;
    use proptest::prelude::*;

    use super::*;
    use crate::domain::{budget::Budget, examples, team::Party, turn::OpenTurn};

    proptest! {
        /// Each step has one agent start or end a turn, spend within its share, or lose its connection for good.
        #[test]
        fn the_budget_holds_even_if_every_share_is_spent(
            limit in 1..100_000i64,
            steps in prop::collection::vec((1..5usize, 0..20u8, 0..=100i64), 0..300),
        ) {
            let mut team = examples::team();
            let Party::Managed(session) = &mut team.members[2].party else { panic!() };
            session.helper = Some(TeamId::generate());
            let members = team.members[1..].iter().map(|member| (member.id, MemberState::default())).collect();
            let budget = Budget { microdollars: Some(limit), ..Budget::default() };
            let mut run = Situation { budget, members, ..Situation::default() };
            for (agent, act, percent) in steps {
                let mut dealer = Dealer::new(&team, &run);
                for (member, share) in dealer.top_up(&run) {
                    run.members.get_mut(&member).unwrap().turn.as_mut().unwrap().share = share;
                }
                let state = run.members.get_mut(&team.members[agent].id).unwrap();
                match (&mut state.turn, act) {
                    _ if state.away.is_some() => {}
                    (None, _) => state.turn = dealer.deal().map(|share| OpenTurn { share, ..OpenTurn::default() }),
                    (Some(_), 0) => state.away = Some(Away::Gone),
                    (Some(_), 1..4) => state.turn = None,
                    (Some(turn), _) => {
                        let more = (turn.share.microdollars.unwrap() - turn.spent.microdollars) * percent / 100;
                        turn.spent.microdollars += more;
                        state.usage.microdollars += more;
                    }
                }
                let turns = run.members.values().filter_map(|state| state.turn);
                let unspent: i64 = turns.map(|turn| turn.share.microdollars.unwrap() - turn.spent.microdollars).sum();
                prop_assert!(run.used().microdollars + unspent <= limit);
            }
        }
    }
}
