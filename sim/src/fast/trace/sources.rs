//! Where a trace gets each lane's value of each plane.
//!
//! A value that can differ between CTAs is computed by the trace. Any other is left out, until a
//! step needs it: it is then saved from the recorded CTA, as a plane of constants.

use hashbrown::HashMap;
use warpsift_ir::Reg;

use crate::exec::Registers;
use crate::fast::lanes::Lanes;

/// Past this, reading the constants would cost as much as computing them.
const MAX_SAVED_BYTES: usize = 1 << 20;

pub struct Sources {
    /// By plane.
    planes: Vec<Source>,
    saved: HashMap<Vec<u32>, Reg>,
}

#[derive(Clone, Copy, Default)]
struct Source {
    varying: Lanes,
    left_out: Lanes,
}

impl Sources {
    pub fn new(planes: usize) -> Self {
        Sources { planes: vec![Source::default(); planes], saved: HashMap::new() }
    }

    /// Those of the lanes in which the value can differ between CTAs.
    pub fn varying(&self, reg: Reg, lanes: &Lanes) -> Lanes {
        self.planes[reg.0 as usize].varying & *lanes
    }

    pub fn varies(&self, reg: Reg, lanes: &Lanes) -> bool {
        !self.varying(reg, lanes).is_empty()
    }

    /// Those of the lanes whose value the trace has not computed.
    pub fn left_out(&self, reg: Reg, lanes: &Lanes) -> Lanes {
        self.planes[reg.0 as usize].left_out & *lanes
    }

    pub fn set_varying(&mut self, reg: Reg, lanes: &Lanes) {
        let Source { varying, left_out } = &mut self.planes[reg.0 as usize];
        (*varying, *left_out) = (*varying | *lanes, *left_out - *lanes);
    }

    pub fn set_left_out(&mut self, reg: Reg, lanes: &Lanes) {
        let Source { varying, left_out } = &mut self.planes[reg.0 as usize];
        (*varying, *left_out) = (*varying - *lanes, *left_out | *lanes);
    }

    /// The trace has copied these lanes back from a saved plane.
    pub fn set_restored(&mut self, reg: Reg, lanes: &Lanes) {
        let left_out = &mut self.planes[reg.0 as usize].left_out;
        *left_out = *left_out - *lanes;
    }

    /// A plane that will always hold what these lanes of `reg` do now.
    pub fn save(&mut self, registers: &mut Registers, reg: Reg, lanes: &Lanes) -> Option<Reg> {
        let now = registers.plane(reg);
        let mut words = vec![0; now.len()];
        lanes.iter().for_each(|lane| words[lane] = now[lane]);
        let has_room = self.saved.len() * size_of_val(now) < MAX_SAVED_BYTES;
        has_room.then(|| {
            *self.saved.entry(words).or_insert_with_key(|words| registers.add_plane(words))
        })
    }
}
