//! Who a lane is, and what it can learn of its launch.

use warpsift_ir::address::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use warpsift_ir::{Access, Address, Comparison, IntegerOp, Op, Operand, Operands, Space, Special};

use super::{Intrinsic, Lowered, one};
use crate::cursor::Parsed;
use crate::llvm::lower::value::Packet;
use crate::llvm::lower::{Binding, Lowering, Value, ZERO};
use crate::llvm::syntax::{Expression, Typed};
use crate::llvm::types::{Ty, space};

const PACKET_WORDS: usize = 32;
/// HIP launches in three dimensions, whatever their sizes.
const DIMENSIONS: u32 = 3;

impl Packet {
    pub(super) fn named(stem: &str) -> Option<Self> {
        match stem {
            "amdgcn.implicitarg.ptr" => Some(Packet::ImplicitArguments),
            "amdgcn.dispatch.ptr" => Some(Packet::Dispatch),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Packet::ImplicitArguments => "the implicit arguments",
            Packet::Dispatch => "the dispatch packet",
        }
    }
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let axis = call.amd().rsplit_once('.').and_then(|(name, axis)| {
        Some((name, ["x", "y", "z"].iter().position(|&each| each == axis)? as u8))
    });
    let specials: &[Special] = match (axis, call.stem) {
        (Some(("workitem.id", axis)), _) => &[Special::ThreadId(axis)],
        (Some(("workgroup.id", axis)), _) => &[Special::CtaId(axis)],
        (_, "amdgcn.wave.id") => &[Special::Warp],
        (_, "amdgcn.dispatch.id") => {
            return Ok(Some([this.builder.special(Special::LaunchIndex), ZERO][..].into()));
        }
        (
            _,
            "amdgcn.s.memtime" | "amdgcn.s.memrealtime" | "readcyclecounter" | "readsteadycounter",
        ) => &[Special::Clock(0), Special::Clock(1)],
        (_, "amdgcn.s.getreg") => return hardware_register(this, call.constant(0)?),
        (_, "amdgcn.wavefrontsize") => return one(this.linker.target.warp_width),
        (_, "amdgcn.groupstaticsize") => {
            let [total, dynamic] = [Special::TotalSharedBytes, Special::DynamicSharedBytes]
                .map(|which| this.builder.special(which));
            return one(this.word(IntegerOp::Sub, total, dynamic));
        }
        (_, "amdgcn.kernarg.segment.ptr") => {
            return Ok(Some([ZERO, PARAM_WINDOW.into()][..].into()));
        }
        (_, "amdgcn.is.shared" | "amdgcn.is.private") => {
            let pointer = call.value(0)?;
            call.require(pointer.ty == Ty::Pointer(space::FLAT))?;
            let window = if call.amd() == "is.shared" { SHARED_WINDOW } else { LOCAL_WINDOW };
            return one(this.test(Comparison::EQ, pointer.words[1], window));
        }
        _ => return Ok(None),
    };
    Ok(Some(specials.iter().map(|&which| this.builder.special(which)).collect()))
}

/// A field of one of the registers that say where a wave runs.
fn hardware_register(this: &mut Lowering, field: u32) -> Lowered {
    let unit = this.builder.special(Special::Multiprocessor);
    let (start, bits) = ((field >> 6 & 31) as usize, (field >> 11 & 31) as usize + 1);
    // Where the parts of a compute unit's number lie: each from this bit of it, and this wide.
    let parts: &[(usize, usize, u32)] = match (this.linker.generation.is_gfx9(), field & 63) {
        (true, 4) => &[(0, 4, 8), (4, 2, 13)],
        (true, 20) => &[(6, 4, 0)],
        (false, 23) => &[(0, 3, 10), (3, 1, 16), (4, 3, 18)],
        _ => {
            return Err(this.error("of the hardware's registers, only its ids can be read"));
        }
    };
    let mut word = ZERO;
    for &(from, width, to) in parts {
        let part = this.cut(&[unit], from, width)[0];
        let moved = this.word(IntegerOp::ShiftLeft, part, to);
        word = this.word(IntegerOp::Or, word, moved);
    }
    Ok(Some(this.cut(&[word], start, bits)))
}

impl Lowering<'_, '_> {
    pub fn packet_of(&self, pointer: &Typed) -> Option<(Packet, i64)> {
        let Expression::Local(name) = pointer.value else { return None };
        if let Binding::Packet(packet, offset) = self.locals.get(name)? {
            Some((*packet, *offset))
        } else {
            None
        }
    }

    /// A load at a constant place in a packet, with no memory involved.
    pub fn load_from_packet(&mut self, ty: &Ty, pointer: &Typed) -> Parsed<Option<Value>> {
        let Some((packet, offset)) = self.packet_of(pointer).filter(|_| ty.bits() > 0) else {
            return Ok(None);
        };
        let start = usize::try_from(offset).unwrap_or(usize::MAX).min(4 * PACKET_WORDS);
        let indices = start / 4..(start + ty.bits().div_ceil(8)).div_ceil(4);
        let Some(words) =
            indices.map(|index| self.packet_word(packet, index)).collect::<Option<Operands>>()
        else {
            return Err(self.error(format!("byte {offset} of {} is not modelled", packet.name())).with_help(
                "sizes, counts, `printf` and the grid's barrier are; the heap of `malloc` and the queues are not",
            ));
        };
        let bits = self.cut(&words, 8 * (start % 4), ty.bits());
        Ok(Some(self.unflatten(ty, bits)))
    }

    /// A pointer into a private copy of a packet. What is not modelled is left uninitialised.
    pub fn packet_in_memory(&mut self, packet: Packet, offset: i64) -> Value {
        let built =
            self.packets.iter().find(|(which, _)| *which == packet).map(|&(_, address)| address);
        let address = built.unwrap_or_else(|| self.in_prologue(|this| this.build_packet(packet)));
        Value::new(
            &Ty::Pointer(space::CONSTANT),
            self.displace(&[address, LOCAL_WINDOW.into()], offset),
        )
    }

    fn build_packet(&mut self, packet: Packet) -> Operand {
        let address =
            self.local_variable(packet.name().to_owned(), 4 * PACKET_WORDS, 16, None).words[0];
        for index in 0..PACKET_WORDS {
            if let Some(word) = self.packet_word(packet, index) {
                let access =
                    Access::plain(Address::new(Space::Local, &[address], 4 * index as i32), 4);
                self.builder.emit(Op::Store { access, inputs: [word][..].into() });
            }
        }
        self.packets.push((packet, address));
        address
    }

    fn packet_word(&mut self, packet: Packet, index: usize) -> Option<Operand> {
        use Packet::*;
        let mut special = |which| self.builder.special(which);
        Some(match (packet, index) {
            (ImplicitArguments, 0..=2) => special(Special::GridDim(index as u8)),
            (ImplicitArguments, 3) | (Dispatch, 1) => {
                let [x, y] = [0, 1].map(|axis| special(Special::BlockDim(axis)));
                let halves = [x, y].map(|size| self.cut(&[size], 0, 16));
                self.join(&[(&halves[0], 16), (&halves[1], 16)])[0]
            }
            (ImplicitArguments, 4) | (Dispatch, 2) => special(Special::BlockDim(2)),
            // The sizes of partial workgroups, and the offsets of the grid.
            (ImplicitArguments, 5 | 10..=15) => ZERO,
            (ImplicitArguments, 16) => DIMENSIONS.into(),
            // Nothing is read through the pointer to the host's queue; see `runtime`.
            (ImplicitArguments, 20 | 21) => ZERO,
            (ImplicitArguments, 22 | 23) => special(Special::Workspace(index as u8 - 22)),
            (ImplicitArguments, 30) => special(Special::DynamicSharedBytes),
            (Dispatch, 0) => (DIMENSIONS << 16).into(),
            (Dispatch, 3..=5) => {
                let [groups, size] = [Special::GridDim, Special::BlockDim]
                    .map(|which| special(which(index as u8 - 3)));
                self.word(IntegerOp::Mul, groups, size)
            }
            (Dispatch, 7) => special(Special::TotalSharedBytes),
            _ => return None,
        })
    }
}
