//! What makes two incidents one finding, what names a finding from one version of its source to the
//! next, and whether the user has let it pass.

use std::hash::Hasher;

use fnv::FnvHasher;
use warpsift_ir::{FileId, Frame, Language, Owner, SourceFile, file_name};

use super::names::Names;
use super::reach::{ACCESS, COMMIT, what_it_is};
use crate::bits::Digest;
use crate::detect::Site;
use crate::explore::Incident;
use crate::shard_result::Line;
use crate::{Kind, Known, NotePolicy, WaivedBy};

const ALLOW: &str = "warpsift: allow";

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

/// Compiled code with no line information has no lines to tell its unrolled accesses apart by, so
/// the loads, or the stores, that follow one barrier count as the first of them.
fn first_like(names: Names, site: Site, is_bare: impl Fn(Site) -> bool) -> Site {
    let kind = |site| {
        names
            .op(site)
            .filter(|op| what_it_is(op) == Some(ACCESS))
            .map(|op| (std::mem::discriminant(op), op.access().map(|access| access.address.space)))
    };
    if names.program(site).language == Language::Scenario || kind(site).is_none() || !is_bare(site)
    {
        return site;
    }
    let earlier = (0..site.pc).rev().map(|pc| Site { pc, ..site });
    let stretch = earlier.take_while(|&other| {
        names.op(other).and_then(what_it_is).is_none_or(|what| matches!(what, ACCESS | COMMIT))
    });
    stretch.filter(|&other| kind(other) == kind(site) && is_bare(other)).last().unwrap_or(site)
}

/// An access's lines, outermost first.
#[derive(Clone)]
pub struct Chain<'a> {
    lines: Vec<(&'a SourceFile, u32)>,
    /// The index of the one that it is shown at.
    shown: usize,
}

impl<'a> Chain<'a> {
    pub fn of(names: Names<'a>, site: Site) -> Self {
        let sources = &names.program(site).sources;
        let first = first_like(names, site, |it| sources.shown_frame(names.origins(it)).is_none());
        let origins = names.origins(first);
        let mut lines = Vec::from_iter(sources.source_frames(origins).map(|it| (it.file, it.line)));
        if lines.is_empty() {
            lines.extend(sources.stack(origins).into_iter().map(|it| (it.file, it.line)));
        }
        lines.dedup();
        let lines = lines
            .into_iter()
            .rev()
            .filter_map(|(id, line)| Some((sources.files.get(id.0 as usize)?, line)));
        let lines = Vec::from_iter(lines);
        let users = lines.iter().rposition(|(file, _)| file.owner == Owner::User);
        Chain { shown: users.unwrap_or(lines.len().saturating_sub(1)), lines }
    }

    pub fn line(&self) -> Line {
        self.lines
            .get(self.shown)
            .map(|(file, line)| (file.path.clone(), *line))
            .unwrap_or_default()
    }

    /// Each chain down to its shown line, and on into a library as far as tells the two apart.
    fn telling(chains: &[Self]) -> Vec<&[(&'a SourceFile, u32)]> {
        let is_same = |(a, b): &(&(&SourceFile, u32), &(&SourceFile, u32))| {
            a.1 == b.1 && a.0.path == b.0.path
        };
        let common = match chains {
            [a, b] => a.lines.iter().zip(&b.lines).take_while(is_same).count(),
            _ => 0,
        };
        chains.iter().map(|it| &it.lines[..it.lines.len().min(it.shown.max(common) + 1)]).collect()
    }

    /// As [`crate::shard_result::Topic::calls`]: empty where the shown lines say all.
    pub fn calls(chains: &[Self]) -> Vec<Vec<Line>> {
        let telling = Chain::telling(chains);
        let owned = |lines: &&[(&SourceFile, u32)]| {
            Vec::from_iter(lines.iter().map(|it| (it.0.path.clone(), it.1)))
        };
        let mut calls = Vec::from_iter(telling.iter().map(owned));
        calls.sort();
        if calls.iter().all(|lines| lines.len() < 2) { Vec::new() } else { calls }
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

/// As [`crate::Finding::id`]. `subject` stands in for the lines of a finding that has none.
pub fn fingerprint(names: Names, kind: Kind, sites: &[Site], subject: &str) -> String {
    let is_pair = matches!(
        kind,
        Kind::DivergentBarrier | Kind::Race | Kind::StaleRead | Kind::LostWrite | Kind::Restrict
    );
    let sites = &sites[..sites.len().min(1 + usize::from(is_pair))];
    let chains = Vec::from_iter(sites.iter().map(|&site| Chain::of(names, site)));
    let side = |(lines, site): (&[(&SourceFile, u32)], &Site)| {
        let mut hasher = FnvHasher::default();
        hasher.write(names.kernel(site.launch).as_bytes());
        for (file, line) in lines {
            hasher.write(file_name(&file.path).as_bytes());
            hasher.write(&file.line_digest(*line).unwrap_or(u64::from(*line)).to_le_bytes());
        }
        hasher.finish()
    };
    let mut sides = Vec::from_iter(Chain::telling(&chains).into_iter().zip(sites).map(side));
    sides.sort_unstable();
    let mut hasher = FnvHasher::default();
    [kind.name(), subject].iter().for_each(|text| hasher.write(text.as_bytes()));
    sides.iter().for_each(|side| hasher.write(&side.to_le_bytes()));
    format!("{:016x}", hasher.finish())
}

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
