//! Copies and fills, masked accesses, and the intrinsics that pass a value through.

use warpsift_ir::{Comparison, IntegerOp, Operand, Operands};

use super::{Intrinsic, Lowered, nothing, one};
use crate::cursor::Parsed;
use crate::llvm::lower::{Lowering, Site, Value, ZERO};
use crate::llvm::syntax::{Attribute, Manner, find};
use crate::llvm::types::Ty;

/// A longer copy or fill is a loop.
const MAX_UNROLLED_BYTES: u32 = 256;

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    match call.stem {
        "memcpy" | "memcpy.inline" | "memmove" | "memset" | "memset.inline" => {
            let (to, from, bytes) = (call.value(0)?, call.value(1)?, call.value(2)?.words[0]);
            let mut manner =
                Manner { volatile: call.constant(3)? != 0, ..Manner::aligned(alignment(call, 0)) };
            if call.stem.starts_with("memset") {
                call.require(from.ty == Ty::Int(8))?;
            } else {
                call.require(matches!(from.ty, Ty::Pointer(_)))?;
                manner.align = manner.align.min(Some(alignment(call, 1)));
            }
            this.transfer([to, from], bytes, manner, call.stem == "memmove")?;
            nothing()
        }
        "masked.load" | "masked.gather" | "masked.store" | "masked.scatter" => masked(this, call),
        "ptrmask" => {
            let (pointer, mask) = (call.like_result(1)?, call.value(1)?);
            call.require(pointer[0].ty.count().is_none())?;
            let masks = mask.words.iter().copied().chain(std::iter::repeat(u32::MAX.into()));
            Ok(Some(
                pointer[0]
                    .words
                    .iter()
                    .zip(masks)
                    .map(|(&word, mask)| this.word(IntegerOp::And, word, mask))
                    .collect(),
            ))
        }
        "amdgcn.addrspacecast.nonnull" => {
            Ok(Some(this.cast("addrspacecast", call.value(0)?, call.result())?.words))
        }
        "expect"
        | "expect.with.probability"
        | "ssa.copy"
        | "arithmetic.fence"
        | "annotation"
        | "ptr.annotation"
        | "launder.invariant.group"
        | "strip.invariant.group" => Ok(Some(call.like_result(1)?[0].words.clone())),
        "is.constant" => one(ZERO),
        _ => Ok(None),
    }
}

fn alignment(call: &Intrinsic, index: usize) -> usize {
    let attributes = call.written.get(index).map_or(&[][..], |(_, attributes)| attributes);
    find(attributes, "align").and_then(Attribute::alignment).unwrap_or(1)
}

/// Each element is its own access, under its bit of the mask.
fn masked(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let stores = matches!(call.stem, "masked.store" | "masked.scatter");
    let last = call.arguments.len().saturating_sub(1);
    let (data, pointers, mask) =
        if stores { (0, 1, last) } else { (last, 0, last.saturating_sub(1)) };
    // Before LLVM 22 the alignment is an argument.
    let stated = if last == 3 {
        (call.constant(pointers + 1)? as usize).max(1)
    } else {
        alignment(call, pointers)
    };
    let operands =
        [call.value(data)?.clone(), call.value(pointers)?.clone(), call.value(mask)?.clone()];
    let ty = &operands[0].ty;
    call.require(ty.is_dense() && matches!(operands[1].ty.scalar(), Ty::Pointer(_)))?;
    let size = ty.scalar().bits().div_ceil(8);
    let stride = if operands[1].ty.count().is_none() { size as i64 } else { 0 };
    let manner = Manner::aligned(1 << (stated | size).trailing_zeros());
    let mut offsets = (0..).map(|index| index * stride);
    let result = this.map(ty, &operands, |this, each| {
        let (data, enabled) = (&each[0], each[2].words[0]);
        let pointer =
            Value::new(&each[1].ty, this.displace(&each[1].words, offsets.next().unwrap_or(0)));
        let site = Site { place: this.place(&pointer)?, manner };
        if stores {
            return this.guarded(enabled, |this| this.store(data, &site)).map(|()| Operands::new());
        }
        let loaded = this.guarded(enabled, |this| this.load(&data.ty, &site))?;
        Ok(this.builder.select(enabled, &loaded.words, &data.words))
    })?;
    if stores { nothing() } else { Ok(Some(result.words)) }
}

impl Lowering<'_, '_> {
    /// Writes `bytes` bytes at the first pointer: those at the second, or copies of a byte.
    pub fn transfer(
        &mut self,
        ends: [&Value; 2],
        bytes: Operand,
        manner: Manner,
        may_overlap: bool,
    ) -> Parsed<()> {
        let unit = match bytes {
            Operand::Constant(0) => return Ok(()),
            Operand::Constant(bytes @ ..=MAX_UNROLLED_BYTES) => {
                return self.transfer_once(ends, bytes, manner);
            }
            Operand::Constant(bytes) => 1 << (bytes | 16).trailing_zeros(),
            _ => 1,
        };
        let manner = Manner { align: manner.align.min(Some(unit as usize)), ..manner };
        let count = self.word(IntegerOp::ShiftRight, bytes, u32::ilog2(unit));
        let [to, from] = ends.map(|end| end.words[0]);
        let distance = self.word(IntegerOp::Sub, to, from);
        let downwards = may_overlap.then(|| self.test(Comparison::LT, distance, bytes));
        self.repeat(count, |this, mut index| {
            if let Some(downwards) = downwards {
                let remaining = this.word(IntegerOp::Sub, count, index);
                let from_end = this.word(IntegerOp::Sub, remaining, 1);
                index = this.choose(downwards, from_end, index);
            }
            let index = Value::new(&Ty::Int(64), [index][..].into());
            let [to, from] = ends.map(|end| match end.ty {
                Ty::Pointer(_) => {
                    Value::new(&end.ty, this.advance(&end.words, &index, unit.into()))
                }
                _ => end.clone(),
            });
            this.transfer_once([&to, &from], unit, manner)
        })
    }

    /// Reads all before it writes any, so the two ends may overlap.
    fn transfer_once(&mut self, [to, from]: [&Value; 2], bytes: u32, manner: Manner) -> Parsed<()> {
        let ty = Ty::Int(8 * bytes);
        let value = match from.ty {
            Ty::Pointer(_) => {
                self.place(from).and_then(|place| self.load(&ty, &Site { place, manner }))?
            }
            _ => {
                let word = self.reorder_bytes(&from.words, [0; 4].into_iter())[0];
                Value::new(&ty, self.cut(&Value::filled(&ty, word).words, 0, ty.bits()))
            }
        };
        let site = Site { place: self.place(to)?, manner };
        self.store(&value, &site)
    }
}
