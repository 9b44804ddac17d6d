//! A set of known events over all CTAs.

use std::sync::Arc;

use super::tree::Tree;
use super::{CtaClock, Epoch};

#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Known>>);

/// One CTA is kept out of the tree, so that order within it copies no path.
struct Known {
    cta: u32,
    /// Covers what `others` holds for `cta`.
    cta_clock: CtaClock,
    others: Tree,
}

impl Clock {
    fn new(cta: u32, cta_clock: CtaClock, others: Tree) -> Self {
        Clock(Some(Arc::new(Known { cta, cta_clock, others })))
    }

    /// Identity, which implies equality.
    #[inline]
    pub fn is(&self, other: &Clock) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    #[inline]
    pub fn cta_clock(&self, cta: u32) -> Option<&CtaClock> {
        let known = self.0.as_deref()?;
        if known.cta == cta { Some(&known.cta_clock) } else { known.others.get(cta) }
    }

    /// Which of the epoch's lanes are not known.
    #[inline]
    pub fn unknown(&self, epoch: Epoch) -> u64 {
        epoch.lanes
            & !self
                .cta_clock(epoch.cta)
                .map_or(0, |cta_clock| cta_clock.known(epoch.agent, epoch.time))
    }

    pub fn knows(&self, epoch: Epoch) -> bool {
        self.unknown(epoch) == 0
    }

    /// Also makes that CTA the one outside the tree.
    pub fn with(&self, cta: u32, more: &CtaClock) -> Clock {
        let Some(known) = self.0.as_deref() else {
            return Clock::new(cta, more.clone(), Tree::default());
        };
        let cta_clock =
            self.cta_clock(cta).map_or_else(|| more.clone(), |cta_clock| cta_clock.joined(more));
        let others = if known.cta == cta {
            known.others.clone()
        } else {
            known.others.with(known.cta, &known.cta_clock)
        };
        Clock::new(cta, cta_clock, others)
    }

    /// Only what it knows of one CTA.
    pub fn of_cta(&self, cta: u32) -> Clock {
        self.cta_clock(cta).map_or_else(Clock::default, |cta_clock| {
            Clock::new(cta, cta_clock.clone(), Tree::default())
        })
    }

    #[inline]
    pub fn join(&self, other: &Clock) -> Clock {
        match (self.0.as_deref(), other.0.as_deref()) {
            (Some(a), Some(b)) if !self.is(other) => self.join_distinct(a, other, b),
            (None, _) => other.clone(),
            _ => self.clone(),
        }
    }

    fn join_distinct(&self, a: &Known, other: &Clock, b: &Known) -> Clock {
        let mut others = a.others.join(&b.others);
        if a.cta != b.cta {
            others = others.with(b.cta, &b.cta_clock);
        }
        let theirs = other.cta_clock(a.cta).filter(|theirs| !a.cta_clock.covers(theirs));
        if theirs.is_none() && others.is(&a.others) {
            return self.clone();
        }
        if a.cta == b.cta && others.is(&b.others) && b.cta_clock.covers(&a.cta_clock) {
            return other.clone();
        }
        Clock::new(
            a.cta,
            theirs.map_or_else(|| a.cta_clock.clone(), |theirs| a.cta_clock.joined(theirs)),
            others,
        )
    }
}
