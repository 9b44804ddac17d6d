//! The programs that are one step simpler than a given one.

use super::sequence::SLOT_BYTES;
use super::{Operation, Reach, Sequence, Step};

/// What may stand in for a step, the greatest saving first.
fn simpler(step: &Step) -> Vec<Vec<Step>> {
    let mut forms = vec![Vec::new()];
    forms.extend(step.bodies().cloned());
    match step {
        Step::Loop { body } if body.len() > 1 => {
            // Two operations that meet only across the back edge also meet in the other order.
            forms.push(body.iter().rev().cloned().collect());
        }
        Step::Scratch { op, bytes } => {
            let step = |op, bytes| vec![Step::Scratch { op, bytes }];
            let plainer = Operation::ALL.into_iter().filter(|other| other < op);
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
    pub(super) fn smaller(&self) -> Vec<Sequence> {
        let (steps, mut smaller) = (self.all_steps(), Vec::new());
        for (number, step) in steps.iter().enumerate() {
            smaller.extend(simpler(step).iter().map(|form| self.replacing(number, form)));
        }
        let uses = || {
            steps.iter().filter_map(|step| match step {
                Step::Scratch { op, bytes } => Some((op, bytes)),
                _ => None,
            })
        };
        if self.cluster > 1 && uses().all(|(op, _)| op.reads() != Some(Reach::Cluster)) {
            smaller.push(Sequence { cluster: 1, ..self.clone() });
        }
        if let Some(lowest @ 1..) = uses().map(|(_, bytes)| bytes.start).min() {
            smaller.push(self.rebuilt(|_, mut step| {
                if let Step::Scratch { bytes, .. } = &mut step {
                    *bytes = bytes.start - lowest..bytes.end - lowest;
                }
                vec![step]
            }));
        }
        smaller
    }
}
