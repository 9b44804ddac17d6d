//! Folds adjacent barriers. That is right when all must reach the same instance, and shifts every
//! later pairing when any instance will do (G10).

use warpsift_ir::{Function, Half, Instance, Instruction, Op};

use super::{Folding, Log, is_pure, registers};

fn is_foldable(instruction: &Instruction, folding: Folding) -> bool {
    let Op::Barrier(barrier) = &instruction.op else { return false };
    let is_allowed = folding == Folding::All || barrier.instance == Instance::Same;
    is_allowed
        && barrier.half == Half::Both
        && barrier.vote.is_none()
        && instruction.guard.is_none()
}

pub fn run(function: &mut Function, folding: Folding, log: &mut Log) {
    for block in &mut function.blocks {
        let mut last: Option<Instruction> = None;
        block.instructions.retain(|instruction| {
            match &last {
                Some(first) if first.op == instruction.op && is_foldable(instruction, folding) => {
                    let (second, first) = (log.line(instruction.origin), log.line(first.origin));
                    let text = format!(
                        "the pass `fold` made one barrier of two that {}",
                        match first == second {
                            true => format!("line {first} runs in a row"),
                            false => format!("follow each other on lines {first} and {second}"),
                        }
                    );
                    log.remark(instruction.origin, text);
                    return false;
                }
                Some(first) if is_pure(&instruction.op) => {
                    let (read, written) = (registers(&first.op).0, registers(&instruction.op).1);
                    last.take_if(|_| written.iter().any(|reg| read.contains(reg)));
                }
                _ => last = is_foldable(instruction, folding).then(|| instruction.clone()),
            }
            true
        });
    }
}
