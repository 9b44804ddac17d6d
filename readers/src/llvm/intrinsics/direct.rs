//! Loads that write LDS directly (G16), and LDS reads that transpose.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{
    Address, AsyncCopy, Completion, CopyEnd, Op, Operand, Operands, Proxy, Queue, Space, Type,
};

use super::{Intrinsic, Lowered, buffer, nothing};
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::lower::{Lowering, Place, Site, Value};
use crate::llvm::syntax::Manner;
use crate::llvm::types::{Ty, space};

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let (source, offset) = match (call.amd(), buffer::form(call.amd())) {
        ("ds.read.tr16.b64", _) => return read_transposed(this, call, 16).map(Some),
        ("ds.read.tr8.b64", _) => return read_transposed(this, call, 8).map(Some),
        ("global.load.lds" | "global.load.async.lds" | "load.to.lds" | "load.async.to.lds", _) => {
            let (pointer, offset) = (call.value(0)?, call.constant(3)?);
            let words = this.displace(&pointer.words, (offset as i32).into());
            (this.place(&Value::new(&pointer.ty, words))?, offset)
        }
        (_, Some(("load.lds" | "load.async.lds", is_indexed))) => {
            let offset = call.constant(5 + usize::from(is_indexed))?;
            (buffer::place(this, call, 0, 3, is_indexed, offset.into())?, offset)
        }
        _ => return Ok(None),
    };
    load_to_lds(this, call, source, offset)?;
    nothing()
}

fn load_to_lds(this: &mut Lowering, call: &Intrinsic, source: Place, offset: u32) -> Parsed<()> {
    if this.linker.generation >= Generation::Gfx11 {
        return Err(this.error("gfx11 and gfx12 have no loads that write LDS directly"));
    }
    let size = call.constant(2)?;
    call.require(
        [1, 2, 4, 12, 16].contains(&size) && call.value(1)?.ty == Ty::Pointer(space::LDS),
    )?;
    let (base, lane) = (this.read_first_lane(&[call.word(1)?])[0], this.lane());
    let stride: u32 = if size > 4 { 16 } else { 4 };
    let destination = this.integer(MulAdd, Type::U32, &[&[lane, stride.into(), base]]);
    let (source, bytes_read) = match source {
        Place::Memory(address) => (address, (size < 4).then_some(size.into())),
        Place::Buffer { address, room, .. } => {
            let whole = this.word(And, room, size.min(4).wrapping_neg());
            (address, Some(this.word(Min, whole, size)))
        }
    };
    // Its alias scopes only tell the backend where to wait, and promise nothing.
    let scopes = this.builder.aliases.take();
    if !this.linker.counters.add_direct_load(call.stem.contains(".async."), scopes) {
        return Err(this.error(
            "a module with both marked (`.async`) and counted loads to LDS is not modelled",
        ));
    }
    this.builder.emit(Op::Copy(Box::new(AsyncCopy {
        mode: Default::default(),
        signals_pair: false,
        source: CopyEnd::Memory(source),
        destination: CopyEnd::Memory(Address::new(Space::Shared, &destination, offset as i32)),
        bytes: size.max(4).into(),
        bytes_read,
        align: 1,
        reduce: None,
        multicast: None,
        proxy: Proxy::Generic,
        completion: Completion::Group(Queue::Warp),
    })));
    Ok(())
}

/// Each lane reads eight bytes. Sixteen lanes thus hold rows of 16 elements, and each gets a column.
fn read_transposed(this: &mut Lowering, call: &Intrinsic, bits: u32) -> Parsed<Operands> {
    let site = Site { place: this.place(call.value(0)?)?, manner: Manner::aligned(8) };
    let read = this.load(&Ty::Int(64), &site)?.words;
    let (per_lane, lane) = (64 / bits, this.lane());
    let (group, column) = (this.word(And, lane, !15), this.word(And, lane, 15));
    let part = this.word(ShiftRight, column, per_lane.ilog2());
    let first = this.word(Add, group, part);
    let place = this.word(And, column, per_lane - 1);
    let shift = this.word(Mul, place, bits);
    let element = |row: u32| {
        let holder = this.word(Add, first, row * 16 / per_lane);
        let words = this.read_lane(&read, holder, Operand::Undefined);
        let shifted = this.integer(ShiftRight, Type::U64, &[&words, &[shift]]);
        Value::new(&Ty::Int(bits), this.cut(&shifted, 0, bits as usize))
    };
    let column: Vec<_> = (0..per_lane).map(element).collect();
    Ok(this.concatenate(&column))
}
