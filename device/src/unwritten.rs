//! The note on bytes that reach the host though nothing has written them (R3).
//!
//! It is no finding, since correct programs copy buffers that are partly filled.

use warpsift_ir::{Buffer, NoteClass, Space, counted};
use warpsift_sim::{Finding, Kind, Label, Location, Note, NotePolicy, Report, Verdict};

/// `place` is a file and a line, with what happens there.
pub fn report(
    message: String,
    place: Option<((String, u32), &str)>,
    note_policy: &NotePolicy,
) -> Report {
    let label = |((file, line), label): (_, &str)| Label {
        location: Location { file, line, ..Location::default() },
        label: label.to_owned(),
    };
    let (class, places) = (NoteClass::UnwrittenOutput, Vec::from_iter(place.map(label)));
    if note_policy.accepts(class) {
        let note = Note { class: Some(class), message, places, waived: None };
        return Report { notes: vec![note], ..Report::default() };
    }
    let finding = Finding {
        kind: Kind::Uninitialised,
        space: Some(Space::Global),
        message,
        related: places,
        idiom: Some(class),
        ..Finding::default()
    };
    Report { verdict: Verdict::Findings, findings: vec![finding], ..Report::default() }
}

/// For a copy from `source` that has brought `unwritten` such bytes, if that is any.
pub fn of_copy(source: &Buffer, unwritten: usize, note_policy: &NotePolicy) -> Option<Report> {
    let (bytes, name) = (counted(unwritten as u64, "unwritten byte"), &source.name);
    let place =
        source.description.allocated_at.last().map(|it| (it.clone(), "it is allocated here"));
    (unwritten > 0).then(|| {
        report(format!("a copy to the host takes {bytes} of `{name}`"), place, note_policy)
    })
}
