//! Whether an incident is a finding, a note or nothing, under the user's leniency.

use warpsift_ir::NoteClass;

use crate::NotePolicy;
use crate::incident::{Cause, ConflictKey, Reach};
use crate::report::Grade;

impl Grade {
    pub fn of_note(class: Option<NoteClass>, note_policy: &NotePolicy) -> Grade {
        match class {
            Some(class) if note_policy.accepts(class) => Grade::Note(class),
            _ => Grade::Finding(class),
        }
    }

    /// P30 for a stale read, and I4 for the rest.
    pub fn of_conflict(key: &ConflictKey, reach: &Reach, note_policy: &NotePolicy) -> Grade {
        let by_class = Grade::of_note(key.class, note_policy);
        match key.cause {
            Cause::Stale if reach.failed || reach.drives_work => by_class,
            Cause::Stale if reach.polled => Grade::Silent,
            Cause::Stale if reach.escaped || reach.guards_store => by_class,
            Cause::Stale if reach.fed_atomics => {
                Grade::of_note(key.class.or(Some(NoteClass::OldAtomic)), note_policy)
            }
            Cause::Stale if reach.branched => {
                Grade::of_note(Some(NoteClass::UnorderedBranch), note_policy)
            }
            Cause::Stale => Grade::Silent,
            _ if reach.used => by_class,
            _ if note_policy.accepts(NoteClass::UnusedRead) => Grade::Silent,
            _ => Grade::of_note(key.class.or(Some(NoteClass::UnusedRead)), note_policy),
        }
    }
}
