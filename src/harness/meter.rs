//! Counts what a turn spends, and ends it at its budget.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use parking_lot::Mutex;

use crate::{
    config::Budget,
    host::{StepGuard, TurnContext, Verdict},
    vocabulary::{Bill, Failure, Reason, Spend},
};

#[derive(Default)]
pub(crate) struct Meter(Mutex<Spend>);

impl Meter {
    pub(crate) fn starting_at(spend: Spend) -> Self {
        Self(Mutex::new(spend))
    }

    pub(crate) fn spend(&self) -> Spend {
        *self.0.lock()
    }

    pub(crate) fn add(&self, bill: Bill) {
        let mut spend = self.0.lock();
        spend.steps += 1;
        spend.usage = spend.usage + bill.usage;
        spend.cost_usd = spend.cost_usd + bill.cost.unwrap_or_default();
        spend.lacks_a_price |= bill.cost.is_none();
    }

    /// `Err` if the turn has used up its budget.
    pub(super) fn check(&self, budget: Budget) -> Result<(), Failure> {
        let spend = self.spend();
        let tokens = spend.usage.prompt.saturating_add(spend.usage.completion);
        if let Some(limit) = budget.max_cost.filter(|limit| spend.cost_usd >= *limit) {
            return over(format!("the turn has cost {}, and its limit is {limit}", spend.cost_usd));
        } else if let Some(limit) = budget.max_tokens.filter(|limit| tokens >= *limit) {
            return over(format!("the turn has used {tokens} tokens, and its limit is {limit}"));
        }
        Ok(())
    }

    /// `Err` if one of the host's guards allows no further model request.
    pub(super) async fn ask(&self, guards: &[Box<dyn StepGuard>], turn: &TurnContext) -> Result<(), Failure> {
        let spend = self.spend();
        for guard in guards {
            match AssertUnwindSafe(async { guard.review(&spend, turn).await }).catch_unwind().await {
                Ok(Verdict::Allow) => {}
                Ok(Verdict::Deny(why)) => return over(why),
                Ok(Verdict::Ask | Verdict::AskWithin(_)) => return over("a step cannot wait for approval".into()),
                Err(_) => return Err(Failure::new(Reason::HostError, "a step guard panicked")),
            }
        }
        Ok(())
    }
}

fn over(detail: String) -> Result<(), Failure> {
    Err(Failure::new(Reason::Budget, detail))
}
