//! Whether a flag, a comment or a baseline lets a finding pass.

use warpsift_ir::{FileId, SourceFile};

use super::chain::fingerprint;
use crate::incident::Site;
use crate::names::Names;
use crate::{Kind, Known, NotePolicy, WaivedBy};

const ALLOW: &str = "warpsift: allow";

/// What lets a finding at these sites pass, if anything does. `pairs` are all of its conflicts.
pub fn waiver(
    names: Names,
    note_policy: &NotePolicy,
    kind: Kind,
    sites: &[Site],
    subject: &str,
    pairs: &[[Site; 2]],
) -> Option<WaivedBy> {
    let lines = sites.iter().flat_map(|&site| {
        let (sources, origins) = (&names.program(site).sources, names.origins(site));
        let frames = origins.iter().flat_map(|&origin| sources.frames_of(origin));
        let is_bare = sources.shown_frame(origins).is_none() && !sources.files.is_empty();
        let in_input = origins
            .iter()
            .filter(move |_| is_bare)
            .map(|&it| (FileId(0), sources.place_in_input(it).line));
        frames
            .map(|it| (it.file, it.line))
            .chain(in_input)
            .map(|(id, line)| (sources.file(id), line))
    });
    for (file, line) in lines {
        if note_policy.waives(kind, &file.path, line) {
            return Some(WaivedBy::Flag);
        }
        if !note_policy.ignores_comments && has_comment(file, line, kind) {
            return Some(WaivedBy::Comment);
        }
    }
    let is_known = match &note_policy.baseline {
        Known::None => false,
        Known::These(known) => known
            .get(&fingerprint(names, kind, sites, subject))
            .is_some_and(|recorded| super::directions::of(names, pairs).is_subset(recorded)),
        Known::All => true,
    };
    is_known.then_some(WaivedBy::Baseline)
}

/// Whether `warpsift: allow(KIND, ...)` opens a comment on the line, or one that stands alone above it.
fn has_comment(file: &SourceFile, line: u32, kind: Kind) -> bool {
    let allows = |line: u32, stands_alone: bool| {
        let (before, after) = file.line(line)?.1.split_once(ALLOW)?;
        let code =
            ["//", "/*", "#", ";"].iter().find_map(|it| before.trim_end().strip_suffix(it))?;
        let (kinds, _) = after.strip_prefix('(')?.split_once(')')?;
        let is_named = kinds.split(',').any(|name| name.trim() == kind.name());
        let is_in_string = code.replace("\\\"", "").matches('"').count() % 2 == 1;
        (is_named && !is_in_string && (!stands_alone || code.trim().is_empty())).then_some(())
    };
    allows(line, false).or_else(|| allows(line.checked_sub(1)?, true)).is_some()
}
