//! Whether an incident is a finding, a note or nothing, under the user's leniency.

use serde::{Deserialize, Serialize};
use warpsift_ir::Idiom;

use crate::Leniency;
use crate::detect::{Cause, ConflictKey, Reach};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Silent,
    Note(Idiom),
    /// With the idiom that would have made it less, had that been accepted.
    Finding(Option<Idiom>),
}

impl Grade {
    pub fn of_idiom(idiom: Option<Idiom>, leniency: &Leniency) -> Grade {
        match idiom {
            Some(idiom) if leniency.accepts(idiom) => Grade::Note(idiom),
            _ => Grade::Finding(idiom),
        }
    }

    /// P30 for a stale read, and I4 for the rest.
    pub fn of_conflict(key: &ConflictKey, reach: &Reach, leniency: &Leniency) -> Grade {
        let by_idiom = Grade::of_idiom(key.idiom, leniency);
        match key.cause {
            Cause::Stale if reach.failed || reach.drives_work => by_idiom,
            Cause::Stale if reach.polled => Grade::Silent,
            Cause::Stale if reach.escaped || reach.guards_store => by_idiom,
            Cause::Stale if reach.fed_atomics => {
                Grade::of_idiom(key.idiom.or(Some(Idiom::OldAtomic)), leniency)
            }
            Cause::Stale if reach.branched => {
                Grade::of_idiom(Some(Idiom::UnorderedBranch), leniency)
            }
            Cause::Stale => Grade::Silent,
            _ if reach.used => by_idiom,
            _ if leniency.accepts(Idiom::UnusedRead) => Grade::Silent,
            _ => Grade::of_idiom(key.idiom.or(Some(Idiom::UnusedRead)), leniency),
        }
    }

    /// Of a note.
    pub fn class(self) -> Option<Idiom> {
        if let Grade::Note(idiom) = self { Some(idiom) } else { None }
    }

    pub fn is_finding(self) -> bool {
        matches!(self, Grade::Finding(_))
    }
}
