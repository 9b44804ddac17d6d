//! Loads that transpose. Each lane loads a row of elements, and ends with a column.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Operand, Type};

use super::{Intrinsic, Lowered};
use crate::llvm::lower::{Lowering, Site, Value, ZERO};
use crate::llvm::syntax::Manner;
use crate::llvm::types::Ty;

/// How one form deals out its elements. The number of the lane that loaded an element is made of
/// bits of the reading lane's number and of the element's index.
struct Transposition {
    element_bits: usize,
    /// The bit of the loading lane that each of the reading lane's bits becomes, from the first that
    /// does not choose among a row's elements.
    lane_bits: &'static [u32],
    /// The same for the bits of the index.
    index_bits: &'static [u32],
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let form =
        |element_bits, lane_bits, index_bits| Transposition { element_bits, lane_bits, index_bits };
    let form = match call.amd() {
        "ds.read.tr16.b64" => form(16, &[0, 1, 4, 5], &[2, 3]),
        "ds.read.tr8.b64" => form(8, &[0, 4, 5], &[1, 2, 3]),
        "ds.read.tr4.b64" => form(4, &[4, 5], &[0, 1, 2, 3]),
        "ds.read.tr6.b96" => form(6, &[2, 5], &[0, 1, 3, 4]),
        "global.load.tr.b128" | "ds.load.tr16.b128" => form(16, &[3, 4], &[0, 1, 2]),
        "global.load.tr.b64" => form(8, &[3, 4], &[0, 1, 2]),
        "ds.load.tr8.b64" => form(8, &[2, 4], &[0, 1, 3]),
        _ => return Ok(None),
    };
    let Transposition { element_bits, lane_bits, index_bits } = form;
    let lanes = 1 << (lane_bits.len() + index_bits.len());
    if lanes != this.linker.target.warp_width {
        return Err(
            this.error(format!("this transposing load is modelled for waves of {lanes} lanes"))
        );
    }
    let count = 1 << index_bits.len();
    let site = Site { place: this.place(call.value(0)?)?, manner: Manner::aligned(4) };
    let row = this.load(&Ty::Vector(count * element_bits / 32, Ty::WORD.into()), &site)?.words;
    let lane = this.lane();
    let mut first = ZERO;
    for (from, &to) in (index_bits.len()..).zip(lane_bits) {
        let bit = this.cut(&[lane], from, 1)[0];
        let moved = this.word(ShiftLeft, bit, to);
        first = this.word(Or, first, moved);
    }
    let column = this.word(And, lane, count as u32 - 1);
    let start = this.word(Mul, column, element_bits as u32);
    let (word, shift) = (this.word(ShiftRight, start, 5), this.word(And, start, 31));
    let is_word: Vec<_> =
        (1..row.len() as u32).map(|at| this.test(warpsift_ir::Comparison::EQ, word, at)).collect();
    let element = |index: usize| {
        let spread = (0..).zip(index_bits).map(|(from, to)| (index as u32 >> from & 1) << to);
        let holder = this.word(Or, first, spread.sum::<u32>());
        let mut words = this.read_lane(&row, holder, Operand::Undefined);
        words.push(ZERO);
        // Only 6-bit elements straddle words.
        let width = 1 + usize::from(element_bits == 6);
        let mut chosen = words[..width].to_vec();
        for (at, &is_here) in (1..).zip(&is_word) {
            chosen = this.builder.select(is_here, &words[at..at + width], &chosen).to_vec();
        }
        chosen.resize(2, ZERO);
        let shifted = this.integer(FunnelRight, Type::U32, &[&chosen, &[shift]]);
        Value::new(&Ty::Int(element_bits as u32), this.cut(&shifted, 0, element_bits))
    };
    let column: Vec<_> = (0..count).map(element).collect();
    Ok(Some(this.concatenate(&column)))
}
