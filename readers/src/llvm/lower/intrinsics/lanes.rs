//! Exchanges between the lanes of a wave. None orders memory, or touches LDS (G15).

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{
    AtomicOp, Collective, CollectiveOp, Comparison, Op, Operand, Operands, Special, Type,
};

use super::{Intrinsic, Lowered, one};
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::lower::{Lowering, Value, ZERO};

const ONE: Operand = Operand::Constant(1);
/// The predicates of `llvm.amdgcn.fcmp` from 0, and of `llvm.amdgcn.icmp` from 32.
const FLOAT_PREDICATES: [&str; 16] = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult",
    "ule", "une", "true",
];
const INTEGER_PREDICATES: [&str; 10] =
    ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let last_lane = this.linker.target.warp_width - 1;
    let words = match call.amd() {
        "readfirstlane" => this.read_first_lane(&call.value(0)?.words),
        "readlane" | "wave.shuffle" => {
            let source = this.word(And, call.word(1)?, last_lane);
            this.read_lane(&call.value(0)?.words, source, Operand::Undefined)
        }
        "writelane" => {
            let (lane, chosen) = (this.lane(), this.word(And, call.word(1)?, last_lane));
            let is_here = this.test(Comparison::EQ, lane, chosen);
            this.builder.select(is_here, &call.value(0)?.words, &call.value(2)?.words)
        }
        "ds.bpermute" | "ds.permute" => {
            let other = addressed_lane(this, call.word(0)?);
            match call.amd() {
                "ds.bpermute" => this.read_lane(&[call.word(1)?], other, ZERO),
                _ => this.collective(CollectiveOp::Scatter, &[call.word(1)?, other], 1),
            }
        }
        "ds.swizzle" => {
            let source = swizzled_lane(this, call.constant(1)?)?;
            this.read_lane(&[call.word(0)?], source, ZERO)
        }
        "update.dpp" => dpp(this, call, call.value(0)?, 1)?,
        "mov.dpp" => dpp(this, call, &Value::filled(call.result(), Operand::Undefined), 0)?,
        "mov.dpp8" => {
            let source = lane_from_table(this, &[call.word(1)?, ZERO], 8, 3);
            this.read_lane(&call.value(0)?.words, source, ZERO)
        }
        "permlane16" | "permlanex16" | "permlane16.var" | "permlanex16.var" => {
            permute_rows(this, call)?
        }
        "permlane64" => {
            let source = flipped_lane(this, last_lane & 32);
            this.read_lane(&call.value(0)?.words, source, Operand::Undefined)
        }
        "permlane16.swap" => swap(this, call.words()?, 16),
        "permlane32.swap" => swap(this, call.words()?, 32),
        _ => return masks(this, call),
    };
    Ok(Some(words))
}

/// The intrinsics that make or read a mask of lanes, and reductions.
fn masks(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let predicate = match call.amd() {
        "ballot" => call.word(0)?,
        "icmp" | "fcmp" => {
            let (a, b, code) = (call.value(0)?, call.value(1)?, call.constant(2)? as usize);
            call.require(a.ty == b.ty && a.ty.count().is_none() && a.bits() > 0)?;
            match FLOAT_PREDICATES.get(code) {
                Some(predicate) => this.float_compare(predicate, a, b)?,
                None => this.integer_compare(
                    INTEGER_PREDICATES.get(code.wrapping_sub(32)).ok_or_else(call.mismatch)?,
                    a,
                    b,
                )?,
            }
        }
        "inverse.ballot" => {
            let (lane, mask) = (this.lane(), call.value(0)?);
            let shifted = this.shift(ShiftRight, false, mask, lane)?[0];
            return one(this.word(And, shifted, 1));
        }
        "mbcnt.lo" | "mbcnt.hi" => {
            return one(count_below(this, call.words()?, call.amd() == "mbcnt.hi"));
        }
        name => {
            return name
                .strip_prefix("wave.reduce.")
                .map_or(Ok(None), |name| reduce(this, name, call));
        }
    };
    Ok(Some(Value::new(call.result(), this.ballot(predicate)).words))
}

fn reduce(this: &mut Lowering, name: &str, call: &Intrinsic) -> Lowered {
    let op = match name {
        "add" => AtomicOp::Add,
        "min" | "umin" => AtomicOp::Min,
        "max" | "umax" => AtomicOp::Max,
        "and" => AtomicOp::And,
        "or" => AtomicOp::Or,
        "xor" => AtomicOp::Xor,
        _ => return Ok(None),
    };
    if call.result().bits() != 32 {
        return Ok(None);
    }
    let ty = if matches!(name, "min" | "max") { Type::I32 } else { Type::U32 };
    Ok(Some(this.collective(CollectiveOp::Reduce(op, ty), &[call.word(0)?], 1)))
}

/// Adds the set bits of one half of a mask that belong to lower lanes.
fn count_below(this: &mut Lowering, [mask, base]: [Operand; 2], is_high: bool) -> Operand {
    let mut lanes = this.lane();
    if is_high {
        let at_least = this.word(Max, lanes, 32);
        lanes = this.word(Sub, at_least, 32);
    }
    let bit = this.word(ShiftLeft, 1, lanes);
    let lower = this.word(Sub, bit, 1);
    let set = this.word(And, lower, mask);
    let count = this.integer(CountOnes, Type::U32, &[&[set]])[0];
    this.word(Add, count, base)
}

/// The lane that a permute's byte address names. On gfx10 and gfx11 it is in the lane's own 32.
fn addressed_lane(this: &mut Lowering, address: Operand) -> Operand {
    let index = this.word(ShiftRight, address, 2);
    let has_halves = matches!(this.linker.generation, Generation::Gfx10 | Generation::Gfx11);
    in_group(this, index, if has_halves { 32 } else { this.linker.target.warp_width })
}

/// Lane `index` of this lane's group of `size`.
fn in_group(this: &mut Lowering, index: Operand, size: u32) -> Operand {
    let lane = this.lane();
    let first = this.word(And, lane, !(size - 1) & (this.linker.target.warp_width - 1));
    let index = this.word(And, index, size - 1);
    this.word(Or, first, index)
}

fn flipped_lane(this: &mut Lowering, bits: u32) -> Operand {
    let lane = this.lane();
    this.word(Xor, lane, bits)
}

/// Within groups of `size`, the lane that this lane's field of a 64-bit table names.
fn lane_from_table(
    this: &mut Lowering,
    table: &[Operand; 2],
    size: u32,
    field_bits: u32,
) -> Operand {
    let lane = this.lane();
    let place = this.word(And, lane, size - 1);
    let shift = this.word(Mul, place, field_bits);
    let index = this.integer(ShiftRight, Type::U64, &[table, &[shift]])[0];
    in_group(this, index, size)
}

fn swizzled_lane(this: &mut Lowering, pattern: u32) -> Parsed<Operand> {
    Ok(match pattern & 0xffff {
        0xc000.. => {
            return Err(
                this.error("the rotating and FFT patterns of `ds.swizzle` are not modelled")
            );
        }
        0x8000.. => lane_from_table(this, &[pattern.into(), ZERO], 4, 2),
        _ => {
            let lane = this.lane();
            let kept = this.word(And, lane, pattern);
            let set = this.word(Or, kept, pattern >> 5);
            let index = this.word(Xor, set, pattern >> 10);
            in_group(this, index, 32)
        }
    })
}

/// The arguments from `first` are the value, the control, the two masks and `bound_ctrl`.
fn dpp(this: &mut Lowering, call: &Intrinsic, old: &Value, first: usize) -> Parsed<Operands> {
    let (source, exists) = dpp_source(this, call.constant(first + 1)?)?;
    let missing = if call.constant(first + 4)? != 0 { &Value::filled(&old.ty, ZERO) } else { old };
    let gather =
        |(&word, &missing)| this.collective(CollectiveOp::Gather, &[word, source, missing], 1)[0];
    let mut words: Operands =
        call.value(first)?.words.iter().zip(&missing.words).map(gather).collect();
    if exists != ONE {
        words = this.builder.select(exists, &words, &missing.words);
    }
    // A row is 16 lanes, and a bank is 4 lanes of each row.
    for (mask, shift) in [(call.constant(first + 2)?, 4), (call.constant(first + 3)?, 2)] {
        if mask & 15 != 15 {
            let lane = this.lane();
            let index = this.cut(&[lane], shift, 2)[0];
            let shifted = this.word(ShiftRight, mask, index);
            let is_enabled = this.word(And, shifted, 1);
            words = this.builder.select(is_enabled, &words, &old.words);
        }
    }
    Ok(words)
}

/// The lane that a DPP control reads, and whether there is one.
fn dpp_source(this: &mut Lowering, control: u32) -> Parsed<(Operand, Operand)> {
    let (lane, count) = (this.lane(), control & 15);
    let (distance, size, wraps) = match control {
        0x000..=0x0ff => return Ok((lane_from_table(this, &[control.into(), ZERO], 4, 2), ONE)),
        0x101..=0x10f => (count, 16, false),
        0x111..=0x11f => (count.wrapping_neg(), 16, false),
        0x121..=0x12f => (count.wrapping_neg(), 16, true),
        0x130 | 0x134 => (1, 64, control == 0x134),
        0x138 | 0x13c => (u32::MAX, 64, control == 0x13c),
        0x140 => return Ok((flipped_lane(this, 15), ONE)),
        0x141 => return Ok((flipped_lane(this, 7), ONE)),
        // The last lane of the row before, or of the half before.
        0x142 | 0x143 => {
            let size = if control == 0x142 { 16 } else { 32 };
            let last = this.word(Or, lane, size - 1);
            let before = this.word(Sub, last, size);
            return Ok((this.word(And, before, 63), this.test(Comparison::GE, lane, size)));
        }
        0x150..=0x15f => return Ok((in_group(this, count.into(), 16), ONE)),
        0x160..=0x16f => return Ok((flipped_lane(this, count), ONE)),
        _ => return Err(this.error(format!("there is no DPP control {control:#x}"))),
    };
    let moved = this.word(Add, lane, distance);
    let source = in_group(this, moved, size);
    Ok((source, if wraps { ONE } else { this.test(Comparison::EQ, source, moved) }))
}

fn permute_rows(this: &mut Lowering, call: &Intrinsic) -> Parsed<Operands> {
    let (source, flags) = match call.stem.ends_with(".var") {
        true => (in_group(this, call.word(2)?, 16), 3),
        false => (lane_from_table(this, &[call.word(2)?, call.word(3)?], 16, 4), 4),
    };
    let source = this.word(Xor, source, if call.stem.contains("x16") { 16 } else { 0 });
    let (reads_inactive, gives_zero) = (call.constant(flags)? != 0, call.constant(flags + 1)? != 0);
    let gather = |(&old, &word)| {
        let missing = if reads_inactive {
            Operand::Undefined
        } else if gives_zero {
            ZERO
        } else {
            old
        };
        this.read_lane(&[word], source, missing)[0]
    };
    Ok(call.value(0)?.words.iter().zip(&call.value(1)?.words).map(gather).collect())
}

/// Swaps the odd groups of `size` lanes in the first value with the even groups in the second.
fn swap(this: &mut Lowering, values: [Operand; 2], size: u32) -> Operands {
    let (lane, partner) = (this.lane(), flipped_lane(this, size));
    let is_odd = this.test(Comparison::GT, lane, partner);
    let others = this.read_lane(&values, partner, Operand::Undefined);
    this.builder.select(is_odd, &[others[1], values[1]], &[values[0], others[0]])
}

impl Lowering<'_, '_> {
    pub(super) fn lane(&mut self) -> Operand {
        self.builder.special(Special::Lane)
    }

    fn collective(&mut self, op: CollectiveOp, inputs: &[Operand], words: usize) -> Operands {
        let outputs = self.builder.new_regs(words);
        let collective = Collective {
            op,
            members: Operands::new(),
            inputs: inputs.into(),
            outputs: outputs.clone(),
        };
        self.builder.emit(Op::Collective(Box::new(collective)));
        outputs.into_iter().map(Operand::from).collect()
    }

    /// Another lane's words, or `missing` if it is not active.
    pub(super) fn read_lane(
        &mut self,
        words: &[Operand],
        lane: Operand,
        missing: Operand,
    ) -> Operands {
        words
            .iter()
            .map(|&word| self.collective(CollectiveOp::Gather, &[word, lane, missing], 1)[0])
            .collect()
    }

    pub(super) fn read_first_lane(&mut self, words: &[Operand]) -> Operands {
        let active = self.ballot(ONE);
        let ty = if active.len() == 1 { Type::U32 } else { Type::U64 };
        let first = self.integer(TrailingZeros, ty, &[&active])[0];
        self.read_lane(words, first, ZERO)
    }

    pub fn ballot(&mut self, predicate: Operand) -> Operands {
        self.collective(
            CollectiveOp::Ballot,
            &[predicate],
            self.linker.target.warp_width as usize / 32,
        )
    }
}
