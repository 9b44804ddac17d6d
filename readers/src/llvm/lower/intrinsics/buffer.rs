//! Accesses through a buffer resource, with its range check (R4).
//!
//! A resource has the hardware's layout, since kernels also build them by hand: 48 bits of base, 14
//! of stride and 2 of swizzling; then a word for the range, and a word of flags.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Address, Comparison, Operand, Operands, Order, Scope, Space, Type, address};

use super::{Intrinsic, Lowered, nothing};
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::lower::{Lowering, Place, Site, ZERO};
use crate::llvm::syntax::Manner;
use crate::llvm::types::{Ty, space};

/// Bit 48 of an address, which a resource has no room for. Default addresses have it, and a host's
/// lack it. For a resource that is built by hand it is guessed from the rest. Where the guess would be
/// wrong, the intrinsic sets the bit that asks for swizzling, which is not modelled.
const IMPLIED_HIGH: u32 = (address::of_buffer(0) >> 32) as u32 & 0xffff_0000;
const TO_SWIZZLE_BIT: u32 = IMPLIED_HIGH.leading_zeros();
/// The upper halves of the addresses that Linux gives a program.
const HOST_HIGH: std::ops::Range<u32> = 0x5500..0x8000;
const SWIZZLED: u32 = 1 << 15;
const ADDS_LANE: u32 = 1 << 23;
const VOLATILE: u32 = 1 << 31;
/// A range this long is a way to mask lanes, and no access runs over its end.
const UNBOUNDED: u32 = 0x7fff_fff0;

/// The operation that the name of a buffer intrinsic ends in, and whether it takes an index.
pub(super) fn form(name: &str) -> Option<(&str, bool)> {
    let (kind, operation) = name.split_once(".buffer.")?;
    match kind {
        "raw" | "raw.ptr" => Some((operation, false)),
        "struct" | "struct.ptr" => Some((operation, true)),
        _ => None,
    }
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let (operation, is_indexed) = match call.amd() {
        "make.buffer.rsrc" => return make_resource(this, call).map(Some),
        "s.buffer.load" => {
            let place = this.buffer_place(resource(call, 0)?, call.word(1)?, ZERO);
            return Ok(Some(
                this.load(call.result(), &Site { place, manner: Manner::aligned(1) })?.words,
            ));
        }
        name => match form(name) {
            Some(form) => form,
            None => return Ok(None),
        },
    };
    let data = match operation {
        "load" => 0,
        "atomic.cmpswap" => 2,
        _ if operation == "store" || operation.starts_with("atomic.") => 1,
        _ => return Ok(None),
    };
    let place = place(this, call, data, data + 1, is_indexed, ZERO)?;
    let flags = call.constant(data + 3 + usize::from(is_indexed))?;
    // The hardware asks no alignment of these.
    let mut site =
        Site { place, manner: Manner { volatile: flags & VOLATILE != 0, ..Manner::aligned(1) } };
    let Some(name) = operation.strip_prefix("atomic.") else {
        if data == 0 {
            return Ok(Some(this.load(call.result(), &site)?.words));
        }
        return this.store(call.value(0)?, &site).and_then(|()| nothing());
    };
    (site.manner.order, site.manner.scope) =
        (Order::Relaxed, atomic_scope(flags, this.linker.generation));
    let name = match name {
        "cmpswap" => {
            return Ok(Some(this.compare_exchange(call.value(1)?, call.value(0)?, &site)?.words));
        }
        "swap" => "xchg",
        "smin" => "min",
        "smax" => "max",
        "inc" => "uinc_wrap",
        "dec" => "udec_wrap",
        name => name,
    };
    Ok(Some(this.update(name, call.value(0)?, &site)?.words))
}

/// G2.
fn atomic_scope(flags: u32, generation: Generation) -> Scope {
    match (generation, flags >> 3 & 3) {
        (Generation::Gfx12 | Generation::Gfx125, 0 | 1) => Scope::Cta,
        (Generation::Gfx12 | Generation::Gfx125, 3) => Scope::System,
        _ => Scope::Device,
    }
}

fn make_resource(this: &mut Lowering, call: &Intrinsic) -> Parsed<Operands> {
    let (base, stride, range, flags) =
        (call.value(0)?, call.word(1)?, call.value(2)?.words[0], call.word(3)?);
    call.require(base.words.len() == 2)?;
    let has = |word, bit: u32| matches!(word, Operand::Constant(bits) if bits & bit != 0);
    if has(stride, SWIZZLED) || has(flags, ADDS_LANE) {
        return Err(this
            .error("a buffer resource that swizzles, or adds the lane's number, is not modelled"));
    }
    let high = this.reorder_bytes(&[base.words[1], stride], [0, 1, 4, 5].into_iter())[0];
    let guess = guess_implied(this, high);
    let is_wrong = this.word(Xor, base.words[1], guess);
    let is_wrong = this.word(And, is_wrong, IMPLIED_HIGH);
    let is_wrong = this.word(ShiftLeft, is_wrong, TO_SWIZZLE_BIT);
    let high = this.word(Or, high, is_wrong);
    let has_offset = *call.result() == Ty::Pointer(space::BUFFER_POINTER);
    Ok([ZERO, base.words[0], high, range, flags][usize::from(!has_offset)..].into())
}

fn guess_implied(this: &mut Lowering, high: Operand) -> Operand {
    let known = this.word(And, high, 2 * IMPLIED_HIGH - 1);
    let distance = this.word(Sub, known, HOST_HIGH.start);
    let is_hosts = this.test(Comparison::LT, distance, HOST_HIGH.len() as u32);
    this.choose(is_hosts, ZERO, IMPLIED_HIGH)
}

fn resource<'c>(call: &'c Intrinsic, index: usize) -> Parsed<&'c [Operand]> {
    let words = &call.value(index)?.words;
    call.require(words.len() == 4).map(|()| &words[..])
}

/// The arguments from `first` are an index if there is one, the lane's offset and the wave's.
pub(super) fn place(
    this: &mut Lowering,
    call: &Intrinsic,
    at: usize,
    first: usize,
    is_indexed: bool,
    extra: Operand,
) -> Parsed<Place> {
    let (resource, offsets) = (resource(call, at)?, first + usize::from(is_indexed));
    let (offset, scalar) = (this.word(Add, call.word(offsets)?, extra), call.word(offsets + 1)?);
    let index = is_indexed.then(|| call.word(first)).transpose()?;
    Ok(this.indexed_place(resource, index, offset, scalar))
}

impl Lowering<'_, '_> {
    /// `offset` is the lane's, and `scalar` the wave's.
    pub fn indexed_place(
        &mut self,
        resource: &[Operand],
        index: Option<Operand>,
        offset: Operand,
        scalar: Operand,
    ) -> Place {
        let Some(index) = index else {
            // The wave's offset counts in the check, and does not wrap a lane back into range.
            let offset =
                if scalar == ZERO { offset } else { self.word(AddSaturating, offset, scalar) };
            return self.buffer_place(resource, offset, ZERO);
        };
        // With a stride, the range counts records.
        let stride = self.cut(resource, 48, 14)[0];
        let (has_stride, is_inside) = (
            self.test(Comparison::NE, stride, ZERO),
            self.test(Comparison::LT, index, resource[2]),
        );
        let range = self.choose(is_inside, u32::MAX, ZERO);
        let range = self.choose(has_stride, range, resource[2]);
        let unchecked = self.integer(MulAdd, Type::U32, &[&[index, stride, scalar]])[0];
        self.buffer_place(&[resource[0], resource[1], range, resource[3]], offset, unchecked)
    }

    /// The range is checked against `offset` alone.
    pub fn buffer_place(
        &mut self,
        resource: &[Operand],
        offset: Operand,
        unchecked: Operand,
    ) -> Place {
        let is_wrong = self.word(ShiftRight, resource[1], TO_SWIZZLE_BIT);
        let is_wrong = self.word(And, is_wrong, IMPLIED_HIGH);
        let guess = guess_implied(self, resource[1]);
        let implied = self.word(Xor, is_wrong, guess);
        let high = self.reorder_bytes(&[resource[1], implied], [0, 1, 6, 7].into_iter())[0];
        let distance = self.word(Add, offset, unchecked);
        let words = self.integer(Add, Type::U64, &[&[resource[0], high, distance, ZERO]]);
        let mut range = resource[2];
        // From gfx10 a resource can turn its check off, unless it is empty.
        if !self.linker.generation.is_gfx9()
            && matches!(resource[3], Operand::Constant(flags) if flags >> 28 & 3 == 2)
        {
            let is_empty = self.test(Comparison::EQ, range, ZERO);
            range = self.choose(is_empty, ZERO, u32::MAX);
        }
        let end = self.word(Max, range, offset);
        Place::Buffer {
            address: Address::new(Space::Global, &words, 0),
            room: self.word(Sub, end, offset),
            can_straddle: !matches!(range, Operand::Constant(UNBOUNDED..)),
        }
    }
}
