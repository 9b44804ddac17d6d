//! Tensor maps that a kernel edits (A15). Which layout one has is known only when it runs.

use smallvec::smallvec;
use warpsift_ir::IntegerOp::{And, Mul, Or, ShiftLeft, ShiftRight, Sub, Xor};
use warpsift_ir::hardware_map::{self, Field};
use warpsift_ir::*;

use super::addresses::WRITABLE_SPACES;
use super::memory::SCOPES;
use super::values::{ONE, ZERO};
use super::warp::WHOLE_WARP;
use super::{Lowered, Lowering};

/// Where each field of a tensor map lies, and how many axes it has if it has any.
const FIELDS: &[(&str, (usize, Option<i64>))] = &[
    ("global_address", (TensorMap::ADDRESS_AT, None)),
    ("rank", (TensorMap::RANK_AT, None)),
    ("box_dim", (TensorMap::BOX_DIMS_AT, Some(5))),
    ("global_dim", (TensorMap::DIMS_AT, Some(5))),
    ("global_stride", (TensorMap::STRIDES_AT, Some(4))),
    ("element_stride", (TensorMap::ELEMENT_STRIDES_AT, Some(5))),
    ("elemtype", (TensorMap::ELEMENT_AT, None)),
    ("interleave_layout", (TensorMap::INTERLEAVE_AT, None)),
    ("swizzle_mode", (TensorMap::SWIZZLE_AT, None)),
    ("swizzle_atomicity", (TensorMap::SWIZZLE_ATOM_AT, None)),
    ("fill_mode", (TensorMap::FILL_AT, None)),
];

/// For a field that holds a code, which must be a constant: those that are modelled.
fn codes(at: usize) -> Option<&'static [i64]> {
    match at {
        TensorMap::ELEMENT_AT => Some(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]),
        TensorMap::INTERLEAVE_AT => Some(&[0]),
        TensorMap::SWIZZLE_AT => Some(&[0, 1, 2, 3]),
        TensorMap::SWIZZLE_ATOM_AT => Some(&[0, 1, 3]),
        TensorMap::FILL_AT => Some(&[0, 1]),
        _ => None,
    }
}

impl Lowering<'_, '_> {
    pub fn tensormap(&mut self) -> Lowered {
        match self.qualifiers.require_any(&["replace", "cp_fenceproxy"])? {
            "replace" => self.replace_field(),
            _ => self.publish_tensor_map(),
        }
    }

    fn replace_field(&mut self) -> Lowered {
        self.qualifiers.require(&["tile", "b1024"])?;
        let (at, axes) = self.qualifiers.one_of(FIELDS)?;
        let space = self.space_among(&WRITABLE_SPACES[..3]);
        let ty =
            self.qualifiers.ty(&[if at < TensorMap::DIMS_AT { &["b64"] } else { &["b32"] }])?;
        let terms = self.counted_operands(2 + usize::from(axes.is_some()))?;
        let axis = match axes {
            Some(_) => self.immediate(&terms[1], |axis| (0..5).contains(&axis))?,
            None => 0,
        };
        let (map, inputs) =
            (self.address(&terms[0], space)?, self.read(&terms[terms.len() - 1], ty)?);
        let code = codes(at).map_or(Ok(0), |_| self.immediate(&terms[1], |_| true))?;
        if codes(at).is_some_and(|codes| !codes.contains(&code)) {
            return Err(self.error(terms[1].text, "this code is unknown or not modelled"));
        }
        // The hardware has room for a fifth stride, which no copy reads.
        if axes.is_some_and(|axes| axis >= axes) {
            return Ok(());
        }
        let fields = self.hardware_fields((at, axis as usize), code as usize, &inputs);
        let place = (at + axis as usize * ty.bytes()) as u32;
        let access = Access::plain(self.advanced(map, (TensorMap::LAST_EDIT_AT as u32).into()), 1);
        self.ir.emit(Op::Store { access, inputs: smallvec![(place + 1).into()] });
        let address = self.advanced(map, place.into());
        let store = Op::Store { access: Access::plain(address, ty.bytes() as u8), inputs };
        if fields.is_empty() {
            self.ir.emit(store);
            return Ok(());
        }
        let is_hardware = self.has_hardware_layout(map);
        let is_ours = self.ir.word(Xor, is_hardware, 1);
        self.emit_if(is_ours, store);
        for (field, value) in fields {
            let (access, old) = (self.word_of_map(map, field), self.zeroed_reg());
            self.emit_if(is_hardware, Op::Load { access, outputs: smallvec![old] });
            let moved = self.ir.word(ShiftLeft, value, field.first);
            let (new, kept) =
                (self.ir.word(And, moved, field.mask()), self.ir.word(And, old, !field.mask()));
            let inputs = smallvec![self.ir.word(Or, kept, new)];
            self.emit_if(is_hardware, Op::Store { access, inputs });
        }
        Ok(())
    }

    /// What stands for one of our fields in the GPU's layout. The address is the same in both.
    fn hardware_fields(
        &mut self,
        (at, axis): (usize, usize),
        code: usize,
        value: &[Operand],
    ) -> Vec<(Field, Operand)> {
        let mut size = |field| vec![(field, self.ir.word(Sub, value[0], 1))];
        match at {
            TensorMap::DIMS_AT => size(hardware_map::dim(axis)),
            TensorMap::BOX_DIMS_AT => size(hardware_map::box_dim(axis)),
            TensorMap::ELEMENT_STRIDES_AT => size(hardware_map::element_stride(axis)),
            TensorMap::STRIDES_AT => {
                let [low, high] = [0, 1].map(|half| self.ir.word(ShiftRight, value[half], 4));
                let between = self.ir.word(ShiftLeft, value[1], 28);
                let low = self.ir.word(Or, low, between);
                let rest = (hardware_map::stride_rest(axis), value[0]);
                hardware_map::stride(axis).into_iter().zip([low, high]).chain([rest]).collect()
            }
            TensorMap::ELEMENT_AT => {
                let values = hardware_map::element_fields(code).map(Operand::from);
                [hardware_map::ELEMENT, hardware_map::IS_TF32].into_iter().zip(values).collect()
            }
            TensorMap::RANK_AT => vec![(hardware_map::RANK, value[0])],
            TensorMap::INTERLEAVE_AT => vec![(hardware_map::INTERLEAVE, value[0])],
            TensorMap::SWIZZLE_AT => vec![(hardware_map::SWIZZLE, value[0])],
            TensorMap::SWIZZLE_ATOM_AT => vec![(hardware_map::SWIZZLE_ATOM, value[0])],
            TensorMap::FILL_AT => vec![(hardware_map::FILL, value[0])],
            _ => Vec::new(),
        }
    }

    /// For a load that some lanes skip.
    fn zeroed_reg(&mut self) -> Reg {
        let (reg, guard) = (self.ir.new_reg(), self.ir.guard.take());
        self.ir.assign(&[reg], &[ZERO]);
        self.ir.guard = guard;
        reg
    }

    fn word_of_map(&mut self, map: Address, field: Field) -> Access {
        Access::plain(self.advanced(map, (4 * field.word as u32).into()), 4)
    }

    fn has_hardware_layout(&mut self, map: Address) -> Operand {
        hardware_map::SIGNATURE.into_iter().fold(ONE, |so_far, (field, value)| {
            let (access, word) = (self.word_of_map(map, field), self.zeroed_reg());
            self.emit_if(so_far, Op::Load { access, outputs: smallvec![word] });
            let bits = self.ir.word(And, word, field.mask());
            let holds = self.test_word(Comparison::EQ, bits, value << field.first);
            self.ir.word(And, so_far, holds)
        })
    }

    /// Each lane copies one word. The warp does this as one, so barriers stand on both sides.
    fn publish_tensor_map(&mut self) -> Lowered {
        self.qualifiers.require(&["global", "shared::cta", "tensormap::generic"])?;
        self.qualifiers.require(&["release", "sync", "aligned"])?;
        let scope = self.qualifiers.one_of(SCOPES)?;
        let [to, from, bytes] = self.operands()?;
        self.immediate(bytes, |bytes| bytes == TensorMap::BYTES as i64)?;
        let ends = [self.address(from, Space::Shared)?, self.address(to, Space::Global)?];
        let lane = self.ir.special(Special::Lane);
        let offset = self.ir.word(Mul, lane, 4);
        let [from, to] = ends.map(|address| Access::plain(self.advanced(address, offset), 4));
        let warp = Participants::Warp { members: smallvec![WHOLE_WARP] };
        let together = Op::Barrier(Box::new(self.target_barrier(warp, Half::Both)?));
        self.ir.emit(together.clone());
        // What the GPU's layout leaves unused may never have been written.
        let (is_hardware, word) = (self.has_hardware_layout(ends[0]), self.zeroed_reg());
        let words = self.pick(is_hardware, (hardware_map::WORDS as u32).into(), u32::MAX.into());
        let is_used = self.ir.compare(Comparison::LT, Type::U32, &[lane, words]);
        self.emit_if(is_used, Op::Load { access: from, outputs: smallvec![word] });
        for op in [
            Op::Store { access: to, inputs: smallvec![word.into()] },
            together,
            Op::ProxyFence(ProxyFence::TensorMapRelease(scope)),
            Op::Fence(Fence::new(Order::Release, scope)),
        ] {
            self.ir.emit(op);
        }
        Ok(())
    }
}
