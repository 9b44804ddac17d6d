//! A set of known events over all CTAs.

use std::sync::Arc;

use super::tree::Tree;
use super::{Cut, Stamp};

#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Known>>);

/// One CTA is kept out of the tree, so that order within it copies no path.
struct Known {
    home: u32,
    /// Covers what `others` holds for `home`.
    cut: Cut,
    others: Tree,
}

impl Clock {
    fn new(home: u32, cut: Cut, others: Tree) -> Self {
        Clock(Some(Arc::new(Known { home, cut, others })))
    }

    /// Identity, which implies equality.
    #[inline]
    pub fn is(&self, other: &Clock) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    #[inline]
    pub fn cut(&self, cta: u32) -> Option<&Cut> {
        let known = self.0.as_deref()?;
        if known.home == cta { Some(&known.cut) } else { known.others.get(cta) }
    }

    /// Which of the stamp's lanes are not known.
    #[inline]
    pub fn unknown(&self, stamp: Stamp) -> u64 {
        stamp.lanes & !self.cut(stamp.cta).map_or(0, |cut| cut.known(stamp.agent, stamp.time))
    }

    pub fn knows(&self, stamp: Stamp) -> bool {
        self.unknown(stamp) == 0
    }

    /// Also makes that CTA its home.
    pub fn with(&self, cta: u32, more: &Cut) -> Clock {
        let Some(known) = self.0.as_deref() else {
            return Clock::new(cta, more.clone(), Tree::default());
        };
        let cut = self.cut(cta).map_or_else(|| more.clone(), |cut| cut.joined(more));
        let others = if known.home == cta {
            known.others.clone()
        } else {
            known.others.with(known.home, &known.cut)
        };
        Clock::new(cta, cut, others)
    }

    /// Only what it knows of one CTA.
    pub fn of_cta(&self, cta: u32) -> Clock {
        self.cut(cta)
            .map_or_else(Clock::default, |cut| Clock::new(cta, cut.clone(), Tree::default()))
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
        if a.home != b.home {
            others = others.with(b.home, &b.cut);
        }
        let theirs = other.cut(a.home).filter(|theirs| !a.cut.covers(theirs));
        if theirs.is_none() && others.is(&a.others) {
            return self.clone();
        }
        if a.home == b.home && others.is(&b.others) && b.cut.covers(&a.cut) {
            return other.clone();
        }
        Clock::new(
            a.home,
            theirs.map_or_else(|| a.cut.clone(), |theirs| a.cut.joined(theirs)),
            others,
        )
    }
}
