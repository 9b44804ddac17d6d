//! The programs that are one step simpler than a given one.

use super::sequence::SLOT_BYTES;
use super::{Operation, Reach, Sequence, Step};

/// What may stand in for a step, the greatest saving first.
fn simpler(step: &Step, operations: &[Operation]) -> Vec<Vec<Step>> {
    let mut forms = vec![Vec::new()];
    forms.extend(step.bodies().cloned());
    match step {
        Step::Loop { body, .. } if body.len() > 1 => {
            // Two operations that meet only across the back edge also meet in the other order.
            forms.push(body.iter().rev().cloned().collect());
        }
        Step::Scratch { op, bytes } => {
            let step = |op, bytes| vec![Step::Scratch { op, bytes }];
            // An access to another CTA needs a cluster, which only such an operation proves.
            let is_valid = |other: &Operation| {
                other.reads().max(Some(Reach::Cta)) <= op.reads().max(Some(Reach::Cta))
            };
            let plainer = operations.iter().copied().filter(|other| other < op && is_valid(other));
            forms.extend(plainer.map(|op| step(op, bytes.clone())));
            if bytes.len() as u32 > SLOT_BYTES {
                forms.push(step(*op, bytes.start..bytes.end - SLOT_BYTES));
                forms.push(step(*op, bytes.start + SLOT_BYTES..bytes.end));
            }
        }
        _ => {}
    }
    forms
}

impl Sequence {
    /// Each has fewer steps, or as many and plainer ones, so shrinking ends.
    pub(super) fn smaller(&self, operations: &[Operation]) -> Vec<Sequence> {
        let (steps, mut smaller) = (self.all_steps(), Vec::new());
        for (number, step) in steps.iter().enumerate() {
            smaller
                .extend(simpler(step, operations).iter().map(|form| self.replacing(number, form)));
        }
        let is_remote = |step: &&Step| matches!(step, Step::Scratch { op, .. } if op.reads() == Some(Reach::Cluster));
        if self.cluster > 1 && !steps.iter().any(is_remote) {
            smaller.push(Sequence { cluster: 1, ..self.clone() });
        }
        if let Some(lowest @ 1..) = steps.iter().filter_map(|step| Some(step.bytes()?.start)).min()
        {
            smaller.push(self.rebuilt(|_, mut step| {
                if let Step::Scratch { bytes, .. }
                | Step::Copy { bytes, .. }
                | Step::BulkCopy { bytes, .. } = &mut step
                {
                    *bytes = bytes.start - lowest..bytes.end - lowest;
                }
                vec![step]
            }));
        }
        smaller
    }
}
