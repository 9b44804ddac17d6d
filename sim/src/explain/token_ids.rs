//! How a replay token names one finding among those of its schedule.

use warpsift_ir::{FileId, Frame, Language, Owner};

use crate::Kind;
use crate::bits::Digest;
use crate::explore::Incident;
use crate::identity::first_like;
use crate::incident::Site;
use crate::names::Names;
use crate::report::Line;

/// The places that a finding is known by.
pub fn sites(incident: &Incident) -> Vec<Site> {
    match incident {
        Incident::Conflict(key, _) => key.sites.into(),
        Incident::Fault(key, _) if key.kind == Kind::DivergentBarrier && key.class.is_none() => {
            key.sites.into_iter().flatten().collect()
        }
        Incident::Fault(key, _) => key.sites[0].into_iter().collect(),
    }
}

/// Names a finding among those of one schedule, wherever its files lie.
pub fn in_token<'a>(kind: u64, lines: impl Iterator<Item = &'a Line>) -> u16 {
    (lines.map(|line| u64::from(line.1)).fold(Digest(kind), Digest::word).0 >> 48) as u16
}

/// What the tokens of 0.1.0 name a finding by: the innermost line of each access in the user's own
/// files, among which LLVM IR counted its kernel's.
pub fn by_lines_alone(names: Names, incident: &Incident) -> u16 {
    let frame = |site: Site| {
        let program = names.program(site);
        let frames = names.origins(site).iter().flat_map(|&it| program.sources.frames_of(it));
        let frames = Vec::from_iter(frames.filter(|it| it.line > 0 && it.file != FileId(0)));
        let kernels =
            frames.last().map(|it| it.file).filter(|_| program.language == Language::Llvm);
        let is_users = |it: &&Frame| {
            program.sources.file(it.file).owner == Owner::User || Some(it.file) == kernels
        };
        frames.into_iter().find(is_users)
    };
    let line = |site: Site| {
        let (sources, first) =
            (&names.program(site).sources, first_like(names, site, |it| frame(it).is_none()));
        let in_input =
            || sources.place_in_input(names.origins(first).first().copied().unwrap_or_default());
        let (file, line) =
            frame(first).map_or_else(|| (FileId(0), in_input().line), |it| (it.file, it.line));
        (sources.file(file).path.clone(), line)
    };
    let mut lines = Vec::from_iter(sites(incident).into_iter().map(line));
    lines.sort();
    // It numbered the kinds without those that came later.
    let kind = incident.kind();
    let later =
        [Kind::LostWrite, Kind::InvalidOperation].into_iter().filter(|&later| later < kind).count();
    in_token(kind as u64 - later as u64, lines.iter())
}
