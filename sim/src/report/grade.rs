//! How much an incident weighs in a report.

use serde::{Deserialize, Serialize};
use warpsift_ir::NoteClass;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Silent,
    Note(NoteClass),
    /// With the idiom that would have made it less, had that been accepted.
    Finding(Option<NoteClass>),
}

impl Grade {
    /// Of a note.
    pub fn class(self) -> Option<NoteClass> {
        if let Grade::Note(class) = self { Some(class) } else { None }
    }

    pub fn is_finding(self) -> bool {
        matches!(self, Grade::Finding(_))
    }
}
