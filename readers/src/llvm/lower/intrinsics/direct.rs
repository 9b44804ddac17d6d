//! Copies that write or read LDS directly (G16).

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{
    Address, AsyncCopy, Completion, CopyEnd, Op, Operand, Proxy, Queue, Space, Type,
};

use super::{Intrinsic, Lowered, buffer, nothing};
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::lower::{Lowering, Place, Value};
use crate::llvm::types::{Ty, space};

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let (source, offset) = match (call.amd(), buffer::form(call.amd())) {
        ("global.load.lds" | "global.load.async.lds" | "load.to.lds" | "load.async.to.lds", _) => {
            let offset = call.constant(3)?;
            (displaced(this, call.value(0)?, offset)?, offset)
        }
        (_, Some(("load.lds" | "load.async.lds", is_indexed))) => {
            let offset = call.constant(5 + usize::from(is_indexed))?;
            (buffer::place(this, call, 0, 3, is_indexed, offset.into())?, offset)
        }
        _ => return lane_copy(this, call),
    };
    let size = call.constant(2)?;
    call.require(
        [1, 2, 4, 12, 16].contains(&size) && call.value(1)?.ty == Ty::Pointer(space::LDS),
    )?;
    // Its alias scopes only tell the backend where to wait, and promise nothing.
    let scopes = this.builder.aliases.take();
    this.linker.counters.tell_backend(scopes);
    this.load_to_lds(source, (call.word(1)?, offset), size, call.stem.contains(".async."))?;
    nothing()
}

fn displaced(this: &mut Lowering, pointer: &Value, offset: u32) -> Parsed<Place> {
    let words = this.displace(&pointer.words, (offset as i32).into());
    this.place(&Value::new(&pointer.ty, words))
}

/// gfx1250's copies, in which each lane has both its addresses, and only `asynccnt` counts.
fn lane_copy(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let Some((name, bits)) = call.amd().rsplit_once(".b") else { return Ok(None) };
    let (
        Ok(bits @ (8 | 32 | 64 | 128)),
        "global.load.async.to.lds" | "global.store.async.from.lds",
    ) = (bits.parse::<u32>(), name)
    else {
        return Ok(None);
    };
    if this.linker.generation != Generation::Gfx125 {
        return Err(this.error("this asynchronous copy needs gfx1250"));
    }
    let offset = call.constant(2)?;
    let ends = [displaced(this, call.value(0)?, offset)?, displaced(this, call.value(1)?, offset)?];
    let [Place::Memory(global), Place::Memory(lds)] = ends else { return Err(this.ill_typed()) };
    let ends = if name.contains("load") { [global, lds] } else { [lds, global] };
    this.builder.aliases = None;
    // Marks make the groups if there are any. Otherwise each copy is one.
    let is_marked = this.linker.module.declarations.contains("llvm.amdgcn.asyncmark");
    this.copy(ends, bits / 8, None, is_marked)?;
    nothing()
}

impl Lowering<'_, '_> {
    /// Each lane's bytes land after those of the lanes before it, from the wave's base and an offset.
    pub fn load_to_lds(
        &mut self,
        source: Place,
        (base, offset): (Operand, u32),
        size: u32,
        is_marked: bool,
    ) -> Parsed<()> {
        if self.linker.generation >= Generation::Gfx11 {
            return Err(self.error("gfx11 and gfx12 have no loads that write LDS directly"));
        }
        let (base, lane) = (self.read_first_lane(&[base])[0], self.lane());
        let stride: u32 = if size > 4 { 16 } else { 4 };
        let destination = self.integer(MulAdd, Type::U32, &[&[lane, stride.into(), base]]);
        let (source, bytes_read) = match source {
            Place::Memory(address) => (address, (size < 4).then_some(size.into())),
            Place::Buffer { address, room, .. } => {
                let whole = self.word(And, room, size.min(4).wrapping_neg());
                (address, Some(self.word(Min, whole, size)))
            }
        };
        let destination = Address::new(Space::Shared, &destination, offset as i32);
        self.copy([source, destination], size.max(4), bytes_read, is_marked)
    }

    fn copy(
        &mut self,
        [source, destination]: [Address; 2],
        bytes: u32,
        bytes_read: Option<Operand>,
        is_marked: bool,
    ) -> Parsed<()> {
        if !self.linker.counters.add_direct_load(is_marked) {
            return Err(self.error(
                "a module with both marked (`.async`) and counted loads to LDS is not modelled",
            ));
        }
        self.builder.emit(Op::Copy(Box::new(AsyncCopy {
            source: CopyEnd::Memory(source),
            destination: CopyEnd::Memory(destination),
            bytes: bytes.into(),
            bytes_read,
            align: 1,
            reduce: None,
            multicast: None,
            proxy: Proxy::Generic,
            completion: Completion::Group(Queue::Warp),
            mode: Default::default(),
            signals_pair: false,
        })));
        Ok(())
    }
}
