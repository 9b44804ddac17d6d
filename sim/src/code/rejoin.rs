//! Where lanes that have parted meet again, and whether they missed a barrier on the way (B9).

use warpsift_ir::cfg::{Cfg, Dominators, flood};
use warpsift_ir::{Op, Ordering};

use super::{Code, Pc};

pub struct Rejoining {
    cfg: Cfg,
    post_dominators: Dominators,
    /// By step: a shared or global access or a barrier can run from here on.
    has_work_left: Vec<bool>,
}

impl Rejoining {
    pub fn new(code: &Code) -> Self {
        let cfg = code.cfg();
        let mut has_work_left = vec![false; cfg.nodes()];
        for &pc in cfg.order.iter().filter(|&&pc| code.op(pc).is_some_and(involves_others)) {
            flood(&cfg.predecessors, pc, |pc| !std::mem::replace(&mut has_work_left[pc], true));
        }
        Rejoining { post_dominators: cfg.post_dominators(), cfg, has_work_left }
    }
}

fn involves_others(op: &Op) -> bool {
    let effects = op.effects();
    effects.touches_memory()
        || matches!(effects.orders, Some(Ordering::Barrier | Ordering::Mbarrier))
}

impl Code {
    /// Whether the lanes at `other` rejoin those at `barrier` only after it, at a point from which
    /// a shared or global access or a barrier can still follow (B9).
    pub fn skips_barrier(&self, barrier: Pc, other: Pc) -> bool {
        let (barrier, other) = (barrier as usize, other as usize);
        let Rejoining { cfg, post_dominators, has_work_left } = self.rejoining();
        let Some(join) = post_dominators.common(barrier, other) else { return false };
        if join == barrier || has_work_left.get(join) != Some(&true) {
            return false;
        }
        // Lanes that lag behind may yet take the side with the barrier.
        let mut is_ahead = vec![false; cfg.nodes()];
        flood(&cfg.successors, other, |pc| {
            pc != join && !std::mem::replace(&mut is_ahead[pc], true)
        });
        !is_ahead[barrier]
    }
}
