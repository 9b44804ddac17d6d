//! The source lines and calls that lead to an access, and the name that they give a finding.

use std::hash::Hasher;

use fnv::FnvHasher;
use warpsift_ir::{Language, Owner, SourceFile, file_name};

use crate::Kind;
use crate::incident::Site;
use crate::names::{ACCESS, COMMIT, Names, what_it_is};
use crate::report::Line;

/// Compiled code with no line information has no lines to tell its unrolled accesses apart by, so
/// the loads, or the stores, that follow one barrier count as the first of them.
pub fn first_like(names: Names, site: Site, is_bare: impl Fn(Site) -> bool) -> Site {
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

    /// As [`crate::report::Topic::calls`]: empty where the shown lines say all.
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
