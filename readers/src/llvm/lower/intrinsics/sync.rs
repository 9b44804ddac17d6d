//! Barriers, waits on counters, sleeps and traps.

use warpsift_ir::{Half, Op, Operands, Participants, Queue, Terminator};

use super::{Intrinsic, Lowered, nothing};
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::counting::{Counter, Event};
use crate::llvm::lower::{Lowering, ZERO};

/// How many operations a wait leaves outstanding on each counter; `None` where it does not wait.
#[derive(Clone, Copy, Default)]
pub struct Wait {
    pub lds: Option<u32>,
    pub vector: Option<u32>,
    /// gfx1250's copies between global memory and LDS.
    pub copies: Option<u32>,
}

impl Wait {
    /// The operand of `s_waitcnt`, in which a field of all ones does not wait (G11).
    pub fn decode(bits: u32, generation: Generation) -> Self {
        let field = |at: u32, width: u32| bits >> at & ((1 << width) - 1);
        let (lds, lds_max, vector) = match generation {
            Generation::Gfx11 | Generation::Gfx12 | Generation::Gfx125 => {
                (field(4, 6), 63, field(10, 6))
            }
            Generation::Gfx10 => (field(8, 6), 63, field(0, 4) | field(14, 2) << 4),
            _ => (field(8, 4), 15, field(0, 4) | field(14, 2) << 4),
        };
        let (lds, vector) = ((lds < lds_max).then_some(lds), (vector < 63).then_some(vector));
        Wait { lds, vector, copies: None }
    }

    /// One of gfx12's waits, by the name of its counter.
    pub fn on_counter(counter: &str, count: u32) -> Option<Self> {
        let (none, lds) = (Wait::default(), Some(count & 63));
        match counter {
            "dscnt" | "storecnt_dscnt" => Some(Wait { lds, ..none }),
            "loadcnt" => Some(Wait { vector: Some(count), ..none }),
            "loadcnt_dscnt" => Some(Wait { lds, vector: Some(count >> 8 & 63), ..none }),
            "asynccnt" => Some(Wait { copies: Some(count), ..none }),
            // What these complete is ordered for no other lane (G13).
            "storecnt" | "kmcnt" | "samplecnt" | "bvhcnt" | "expcnt" | "tensorcnt" => Some(none),
            _ => None,
        }
    }
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    match call.stem {
        "amdgcn.s.barrier" => this.workgroup_barrier(Half::Both)?,
        "amdgcn.s.barrier.signal" => this.split_barrier(Half::Arrive, call.constant(0)?)?,
        "amdgcn.s.barrier.wait" => this.split_barrier(Half::Wait, call.constant(0)?)?,
        "amdgcn.wave.barrier" => {
            this.barrier("warp", Participants::Warp { members: Operands::new() }, Half::Both)?
        }
        "amdgcn.s.waitcnt" => this.wait(Wait::decode(call.constant(0)?, this.linker.generation)),
        "amdgcn.asyncmark" => this.builder.emit(Op::Commit(Queue::Warp)),
        "amdgcn.wait.asyncmark" => {
            this.builder.emit(Op::WaitGroups {
                queue: Queue::Warp,
                keep: call.constant(0)?,
                reads_only: false,
            });
        }
        "amdgcn.ds.gws.barrier" => this.arrive_for_workgroup()?,
        // An interrupt, which wakes the host's end of `printf`.
        "amdgcn.s.sendmsg" if call.constant(0)? == 1 => {}
        "amdgcn.s.sleep" | "amdgcn.s.sleep.var" => this.builder.emit(Op::Sleep),
        "trap" | "debugtrap" | "ubsantrap" => this.fail("the kernel traps"),
        "amdgcn.endpgm" => {
            this.builder.terminate(Terminator::Exit);
            this.builder.block = this.builder.new_block();
        }
        stem => {
            let Some(counter) = stem.strip_prefix("amdgcn.s.wait.") else { return Ok(None) };
            let Some(wait) = Wait::on_counter(counter, call.constant(0)?) else { return Ok(None) };
            this.wait(wait);
        }
    }
    nothing()
}

impl Lowering<'_, '_> {
    pub fn workgroup_barrier(&mut self, half: Half) -> Parsed<()> {
        let kind = if self.is_in_grid_barrier() { "cta" } else { "bare" };
        self.barrier(kind, Participants::Cta { number: ZERO, count: None }, half)
    }

    /// G9. Barrier -1 is the workgroup's.
    pub fn split_barrier(&mut self, half: Half, number: u32) -> Parsed<()> {
        if number as u16 != u16::MAX {
            let message =
                format!("barrier {} is not modelled: only the workgroup's, -1, is", number as i16);
            return Err(self.error(message));
        }
        self.workgroup_barrier(half)
    }

    fn barrier(&mut self, kind: &str, participants: Participants, half: Half) -> Parsed<()> {
        let target = self.linker.target;
        let Some(rules) =
            target.barriers.get(kind).filter(|rules| rules.split || half == Half::Both)
        else {
            return Err(self
                .error(format!("{} does not have this barrier", target.name))
                .with_help("choose the target that the code was compiled for"));
        };
        self.builder.emit(Op::Barrier(Box::new(rules.barrier(participants, half))));
        Ok(())
    }

    pub fn wait(&mut self, wait: Wait) {
        let counters = [Counter::Copies, Counter::Vector, Counter::Lds];
        for (counter, keep) in counters.into_iter().zip([wait.copies, wait.vector, wait.lds]) {
            keep.into_iter().for_each(|keep| self.record(Event::Wait(counter, keep)));
        }
    }
}
