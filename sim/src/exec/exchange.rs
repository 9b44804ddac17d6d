//! The results of warp collectives.

use warpsift_ir::CollectiveOp;

use crate::bits::ones;

pub type WarpWords = [u32; 64];

/// Fills the outputs of the lanes that take part.
pub fn exchange(op: CollectiveOp, lanes: u64, inputs: &[WarpWords], outputs: &mut [WarpWords]) {
    let takes_part = |lane: u32| lanes.checked_shr(lane).is_some_and(|bits| bits & 1 != 0);
    let values = &inputs[0];
    match op {
        CollectiveOp::Gather => {
            for lane in ones(lanes) {
                let from = inputs[1][lane];
                outputs[0][lane] =
                    if takes_part(from) { values[from as usize] } else { inputs[2][lane] };
            }
        }
        CollectiveOp::Scatter => {
            ones(lanes).for_each(|lane| outputs[0][lane] = 0);
            for lane in ones(lanes).filter(|&lane| takes_part(inputs[1][lane])) {
                outputs[0][inputs[1][lane] as usize] = values[lane];
            }
        }
        CollectiveOp::Ballot => {
            let ballot = lanes_where(lanes, |lane| values[lane] != 0);
            ones(lanes).for_each(|lane| put_mask(outputs, lane, ballot));
        }
        CollectiveOp::Match => {
            let mut left = lanes;
            while let Some(leader) = ones(left).next() {
                let like_leader =
                    |alike, word: &WarpWords| lanes_where(alike, |lane| word[lane] == word[leader]);
                let alike = inputs.iter().fold(left, like_leader);
                ones(alike).for_each(|lane| put_mask(outputs, lane, alike));
                left &= !alike;
            }
        }
        CollectiveOp::Reduce(op, ty) => {
            let words = ones(lanes).map(|lane| u128::from(values[lane]));
            let total = words.reduce(|a, b| warpsift_arith::combine(op, ty, a, b, true));
            ones(lanes).for_each(|lane| outputs[0][lane] = total.unwrap_or(0) as u32);
        }
    }
}

fn lanes_where(lanes: u64, holds: impl Fn(usize) -> bool) -> u64 {
    // Asking every lane of a half lets the compiler use vectors.
    let half = |first: usize| {
        (0..32).fold(0u32, |mask, lane| mask | u32::from(holds(first + lane)) << lane)
    };
    lanes & (u64::from(half(0)) | if lanes >> 32 == 0 { 0 } else { u64::from(half(32)) << 32 })
}

fn put_mask(outputs: &mut [WarpWords], lane: usize, mask: u64) {
    for (output, word) in outputs.iter_mut().zip([mask as u32, (mask >> 32) as u32]) {
        output[lane] = word;
    }
}

#[cfg(test)]
mod tests {
    use warpsift_ir::{AtomicOp, Type};

    use super::*;

    /// The first four lanes' results, where 99 is a word left alone.
    fn run(op: CollectiveOp, lanes: u64, inputs: &[[u32; 4]]) -> [u32; 4] {
        let widen = |words: &[u32; 4]| std::array::from_fn(|lane| words[lane % 4]);
        let mut outputs = [[99; 64]];
        exchange(op, lanes, &inputs.iter().map(widen).collect::<Vec<_>>(), &mut outputs);
        std::array::from_fn(|lane| outputs[0][lane])
    }

    #[test]
    fn a_gather_from_an_absent_lane_gives_the_fallback() {
        let inputs = [[10, 11, 12, 13], [1, 2, 0, 64], [5, 6, 7, 8]];
        assert_eq!(run(CollectiveOp::Gather, 0b1011, &inputs), [11, 6, 99, 8]);
    }

    #[test]
    fn the_highest_sender_wins_a_scatter() {
        let inputs = [[10, 11, 12, 13], [1, 1, 0, 0]];
        assert_eq!(run(CollectiveOp::Scatter, 0b0111, &inputs), [12, 11, 0, 99]);
    }

    #[test]
    fn absent_lanes_count_in_no_ballot_match_or_reduction() {
        let values = [[3, 0, 3, 3]];
        assert_eq!(run(CollectiveOp::Ballot, 0b0111, &values), [5, 5, 5, 99]);
        assert_eq!(run(CollectiveOp::Match, 0b0111, &values), [5, 2, 5, 99]);
        let sum = CollectiveOp::Reduce(AtomicOp::Add, Type::U32);
        assert_eq!(run(sum, 0b0111, &values), [6, 6, 6, 99]);
    }
}
