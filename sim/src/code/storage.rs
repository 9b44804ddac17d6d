//! Places shared and local variables.

use std::num::NonZeroU16;

use hashbrown::HashMap;
use warpsift_ir::address::SHARED_OFFSET_MASK;
use warpsift_ir::{Program, Space, Variable, VariableId};

use super::Placed;

/// For each lane, with the variables of every inlined call kept apart.
const MAX_LOCAL_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Storage {
    pub shared: Vec<Placed>,
    pub locals: Vec<Placed>,
    pub constants: Vec<VariableId>,
    pub local_bytes: usize,
    shared_indices: HashMap<VariableId, usize>,
}

/// A variable that has been placed, by its index.
#[derive(Clone, Copy)]
pub enum Slot {
    Shared(usize),
    Local(usize),
}

/// The first offset from `end` on at which a variable may lie, and the end of the variable.
pub fn after(end: usize, variable: &Variable) -> (usize, usize) {
    let start = end.checked_next_multiple_of(variable.align.max(1)).unwrap_or(usize::MAX);
    (start, start.saturating_add(variable.bytes.unwrap_or(0)))
}

impl Storage {
    /// Lays out the shared variables among `reached`, as they are declared, dynamic ones last (R4).
    pub fn new(program: &Program, mut reached: Vec<VariableId>) -> Result<Self, String> {
        reached.sort_unstable();
        reached.dedup();
        let constants = reached.extract_if(.., |id| program.variable(*id).is_constant).collect();
        reached.retain(|&id| program.variable(id).space == Space::Shared);
        let (fixed, mut dynamic): (Vec<_>, Vec<_>) =
            reached.iter().partition(|&&id| program.variable(id).bytes.is_some());
        // All dynamic variables start together, so the strictest alignment goes first.
        dynamic.sort_by_key(|&id| std::cmp::Reverse(program.variable(id).align));
        let mut storage = Storage { constants, ..Storage::default() };
        let mut end = 0;
        for variable in fixed.into_iter().chain(dynamic) {
            let start;
            (start, end) = after(end, program.variable(variable));
            if end > SHARED_OFFSET_MASK as usize {
                let name = &program.variable(variable).name;
                return Err(format!("with `{name}`, the kernel has over 16 MiB of shared memory"));
            }
            storage.shared_indices.insert(variable, storage.shared.len());
            storage.shared.push(Placed { variable, bytes: start..end });
        }
        Ok(storage)
    }

    pub fn shared_slot(&self, variable: VariableId) -> Slot {
        Slot::Shared(self.shared_indices[&variable])
    }

    pub fn offset(&self, slot: Slot) -> usize {
        match slot {
            Slot::Shared(index) => self.shared[index].bytes.start,
            Slot::Local(index) => self.locals[index].bytes.start,
        }
    }

    /// For `Address::variable`, once all are placed. `None` if it has its whole space to itself.
    pub fn number(&self, slot: Slot) -> Option<NonZeroU16> {
        let (index, has_neighbours) = match slot {
            Slot::Local(index) => (index, self.locals[index].bytes.len() < self.local_bytes),
            Slot::Shared(index) => (self.locals.len() + index, self.shared.len() > 1),
        };
        NonZeroU16::new(u16::try_from(index + 1).ok().filter(|_| has_neighbours)?)
    }

    /// Gives one call's copy of a local variable bytes of its own, so that it starts uninitialised.
    pub fn add_local(&mut self, program: &Program, variable: VariableId) -> Result<Slot, String> {
        let (start, end) = after(self.local_bytes, program.variable(variable));
        if end > MAX_LOCAL_BYTES {
            let (name, most) = (&program.variable(variable).name, MAX_LOCAL_BYTES >> 20);
            return Err(format!(
                "with `{name}`, a lane has more local memory than warpsift's limit of {most} MiB"
            ));
        }
        self.locals.push(Placed { variable, bytes: start..end });
        self.local_bytes = end;
        Ok(Slot::Local(self.locals.len() - 1))
    }
}
