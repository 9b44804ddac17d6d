//! What might cure a finding, the likeliest and the cheapest first.
//!
//! A candidate is a set of edits. It may have more than it needs, since those are taken out again
//! once the whole is known to work.

mod barriers;
mod moves;
mod orders;
mod tensor_memory;
mod waits;

use warpsift_ir::*;
use warpsift_sim::{Finding, Kind, Reason};

use super::edit::{Edit, Editor};
use super::gaps::Gap;
use super::remedy::Remedy;
use super::source::Source;

pub type Candidate = Vec<Edit>;

/// How many of the flags nearest to an access are given more order.
const MOST_FLAGS: usize = 2;

pub struct Proposer<'a> {
    pub editor: Editor<'a>,
    pub job: &'a Job,
    pub finding: &'a Finding,
    /// The findings of the same module that have no cure yet. A gap is better the more it parts.
    pub open: &'a [&'a Finding],
    pub is_thorough: bool,
    /// Moves add nothing, though they seldom work.
    pub moves_first: bool,
}

fn alone(edits: impl IntoIterator<Item = Edit>) -> Vec<Candidate> {
    edits.into_iter().map(|edit| vec![edit]).collect()
}

/// Where the order that a pair lacks must start from, and where it must lead.
fn ends(finding: &Finding) -> Option<[&[Origin]; 2]> {
    let [first, second] = &finding.accesses[..] else { return None };
    finding
        .hazard
        .map(|_| [&finding.clues.wait.as_ref().unwrap_or(&first.origins)[..], &second.origins])
}

impl<'a> Proposer<'a> {
    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        type Step<'a> = fn(&Proposer<'a>) -> Vec<Candidate>;
        let steps: &[Step<'a>] = match (self.finding.kind, self.finding.cause) {
            // Only the last access's code is at hand.
            (_, Some(_)) if !self.are_in_one_module() => {
                &[Self::launch_order, Self::launches_in_turn]
            }
            _ if !self.are_in_one_module() => &[Self::job_changes],
            (_, Some(Reason::Promise | Reason::NonCoherent)) => &[Self::restrict_scopes],
            (_, Some(Reason::Proxy | Reason::TensorMap)) => &[Self::proxy_fences, Self::moves],
            (_, Some(_)) => &[
                Self::launch_order,
                Self::waits,
                Self::tensor_fences,
                Self::stronger_orders,
                Self::wider_barriers,
                Self::likely_moves,
                Self::likely_barriers_at_flags,
                Self::barriers,
                Self::barriers_at_flags,
                Self::pairs_of_barriers,
                Self::barriers_the_other_way,
                Self::moves,
                Self::doubled_barriers,
                Self::atomics,
                Self::ordered_fences,
                Self::launches_in_turn,
            ],
            (Kind::DeadCtaAccess, _) => &[Self::cluster_barriers],
            (Kind::DivergentBarrier, _) => &[Self::barriers_moved_out, Self::pairing_by_count],
            (Kind::Deadlock, _) => &[Self::job_changes, Self::phases],
            (Kind::Race, _) => &[Self::proxy_fences],
            _ => &[Self::job_changes],
        };
        Vec::from(steps)
            .into_iter()
            .flat_map(|step| step(self))
            .filter(|candidate| !candidate.is_empty())
    }

    fn source(&self) -> &'a Source<'a> {
        self.editor.source
    }

    fn access(&self, side: usize) -> &'a [Origin] {
        self.finding.accesses.get(side).map_or(&[], |access| &access.origins)
    }

    fn op(&self, origins: &[Origin]) -> Option<&'a Op> {
        self.source().outline.op_at(origins)
    }

    fn launch(&self) -> &'a Launch {
        &self.job.launches[self.finding.accesses.last().map_or(0, |access| access.launch)]
    }

    fn distance(&self) -> Scope {
        self.finding.clues.distance.unwrap_or(Scope::Cta)
    }

    fn are_in_one_launch(&self) -> bool {
        self.finding.accesses.iter().all(|it| it.launch == self.finding.accesses[0].launch)
    }

    fn are_in_one_module(&self) -> bool {
        let mut modules =
            self.finding.accesses.iter().map(|it| &self.job.launches[it.launch].module);
        modules.all(|it| std::sync::Arc::ptr_eq(it, &self.launch().module))
    }

    /// What synchronises after the first access, or before the second, the nearest first.
    fn near(&self, side: usize, is_wanted: impl Fn(&Op) -> bool) -> Vec<&'a [Origin]> {
        let clues = &self.finding.clues;
        let all = [&clues.after_first, &clues.before_second][side].iter().map(|it| &it[..]);
        all.filter(|origins| self.op(origins).is_some_and(&is_wanted)).collect()
    }

    /// Triton moves the copies of a loop away from their lines, so no line there is a place to edit.
    fn can_edit_source(&self) -> bool {
        let outline = &self.source().outline;
        let has_copies =
            || outline.statements.iter().any(|it| it.has(|op| matches!(op, Op::Copy(_))));
        !(outline.program.is_tiled && self.finding.space == Some(Space::Shared) && has_copies())
    }

    fn gaps_between(&self, first: &[Origin], second: &[Origin]) -> Vec<Gap> {
        let source = self.source();
        let mut gaps =
            if self.can_edit_source() { source.gaps_between(first, second) } else { Vec::new() };
        let lacks_text = source.lacks_text(first) || source.lacks_text(second);
        if gaps.is_empty() || lacks_text || source.outline.program.is_tiled || self.is_thorough {
            let [before, after] =
                [source.gaps_in_input(second, false), source.gaps_in_input(first, true)];
            let (leading, trailing) =
                if self.finding.clues.wait.is_some() { (after, before) } else { (before, after) };
            gaps.extend(leading.into_iter().chain(trailing));
        }
        gaps
    }

    fn gaps_beside(&self, origins: &[Origin], is_after: bool) -> Vec<Gap> {
        let gaps = self.source().gaps_beside(origins, is_after);
        let is_spelt = self.can_edit_source() && !self.source().outline.program.is_tiled;
        if is_spelt && !gaps.is_empty() {
            gaps
        } else {
            self.source().gaps_in_input(origins, is_after)
        }
    }

    fn put_beside(&self, origins: &[Origin], is_after: bool, remedy: &Remedy) -> Option<Edit> {
        self.gaps_beside(origins, is_after)
            .iter()
            .find_map(|gap| self.editor.insertion(gap, remedy))
    }

    fn job_changes(&self) -> Vec<Candidate> {
        let Some((change, name)) = &self.finding.clues.change else { return Vec::new() };
        alone(super::changes::edit(*change, name, self.job))
    }
}
