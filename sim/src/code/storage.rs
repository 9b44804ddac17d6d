//! Places shared and local variables.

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
    pub local_bytes: usize,
    shared_offsets: HashMap<VariableId, u32>,
}

/// The first offset from `end` on at which a variable may lie, and the end of the variable.
pub fn after(end: usize, variable: &Variable) -> (usize, usize) {
    let start = end.checked_next_multiple_of(variable.align.max(1)).unwrap_or(usize::MAX);
    (start, start.saturating_add(variable.bytes.unwrap_or(0)))
}

impl Storage {
    /// Lays out the shared variables among `reached`, as they are declared, dynamic ones last (R4).
    pub fn new(program: &Program, mut reached: Vec<VariableId>) -> Result<Self, String> {
        reached.retain(|&id| program.variable(id).space == Space::Shared);
        reached.sort_unstable();
        reached.dedup();
        let (fixed, mut dynamic): (Vec<_>, Vec<_>) =
            reached.iter().partition(|&&id| program.variable(id).bytes.is_some());
        // All dynamic variables start together, so the strictest alignment goes first.
        dynamic.sort_by_key(|&id| std::cmp::Reverse(program.variable(id).align));
        let mut storage = Storage::default();
        let mut end = 0;
        for variable in fixed.into_iter().chain(dynamic) {
            let start;
            (start, end) = after(end, program.variable(variable));
            if end > SHARED_OFFSET_MASK as usize {
                let name = &program.variable(variable).name;
                return Err(format!("with `{name}`, the kernel has over 16 MiB of shared memory"));
            }
            storage.shared.push(Placed { variable, bytes: start..end });
            storage.shared_offsets.insert(variable, start as u32);
        }
        Ok(storage)
    }

    pub fn shared_offset(&self, variable: VariableId) -> u32 {
        self.shared_offsets[&variable]
    }

    /// Gives one call's copy of a local variable bytes of its own, so that it starts uninitialised.
    pub fn add_local(&mut self, program: &Program, variable: VariableId) -> Result<u32, String> {
        let (start, end) = after(self.local_bytes, program.variable(variable));
        if end > MAX_LOCAL_BYTES {
            let (name, most) = (&program.variable(variable).name, MAX_LOCAL_BYTES >> 20);
            return Err(format!(
                "with `{name}`, a lane has more local memory than warpsift's limit of {most} MiB"
            ));
        }
        self.locals.push(Placed { variable, bytes: start..end });
        self.local_bytes = end;
        Ok(start as u32)
    }
}
