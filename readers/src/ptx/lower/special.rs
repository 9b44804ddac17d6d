//! Special registers.

use smallvec::smallvec;
use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Comparison, Operand, Operands, Special, Type};

use super::Lowering;
use crate::cursor::Parsed;
use crate::ptx::WARP_WIDTH;

/// The common ones, to suggest for a misspelling.
pub const NAMES: [&str; 14] = [
    "%tid.x",
    "%tid.y",
    "%tid.z",
    "%ntid.x",
    "%ntid.y",
    "%ntid.z",
    "%ctaid.x",
    "%ctaid.y",
    "%ctaid.z",
    "%nctaid.x",
    "%nctaid.y",
    "%nctaid.z",
    "%laneid",
    "%warpid",
];

/// How the names of those that are not modelled start.
const NOT_MODELLED: [&str; 4] = ["%pm", "%envreg", "%reserved_smem_", "%current_graph_exec"];

impl Lowering<'_, '_> {
    /// `None` for any other name.
    pub fn special_register(&mut self, name: &str) -> Parsed<Option<(Operands, Type)>> {
        let found = match name {
            "%clock64" | "%globaltimer" => {
                let words = [0, 1].map(|word| self.ir.special(Special::Clock(word)));
                Some((words[..].into(), Type::U64))
            }
            "%is_explicit_cluster" => {
                let size = self.cluster_size();
                let is_required = self.header.required_cluster.is_some();
                let least = if is_required { 1 } else { 2 };
                Some((smallvec![self.test_word(Comparison::GE, size, least)], Type::U1))
            }
            _ => self.special_word(name).map(|word| (smallvec![word], Type::U32)),
        };
        if found.is_none() && NOT_MODELLED.iter().any(|start| name.starts_with(start)) {
            return Err(self.error(name, format!("`{name}` is not modelled")));
        }
        Ok(found)
    }

    fn special_word(&mut self, name: &str) -> Option<Operand> {
        if let Some((stem, axis)) = name.split_once('.') {
            let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
            return self.special_on_axis(stem, axis as u8);
        }
        if let Some(relation) = name.strip_prefix("%lanemask_") {
            return self.lane_mask(relation);
        }
        Some(self.ir.special(match name {
            "%laneid" => Special::Lane,
            "%warpid" => Special::Warp,
            "%smid" => Special::Multiprocessor,
            "%nsmid" => Special::Multiprocessors,
            "%gridid" => Special::LaunchIndex,
            "%clock" | "%globaltimer_lo" => Special::Clock(0),
            "%clock_hi" | "%globaltimer_hi" => Special::Clock(1),
            "%dynamic_smem_size" => Special::DynamicSharedBytes,
            "%total_smem_size" | "%aggr_smem_size" => Special::TotalSharedBytes,
            "%cluster_ctarank" => Special::ClusterRank,
            "%envreg1" => Special::Workspace(1),
            "%envreg2" => Special::Workspace(0),
            "%cluster_nctarank" => return Some(self.cluster_size()),
            "%reserved_smem_offset_1" => {
                let scratch = self.module.reserved_scratch();
                let offset = self.ir.address_of(scratch)[0];
                return Some(self.with_own_rank(offset));
            }
            "%nwarpid" => {
                let threads = self.module.target.limits.threads_per_multiprocessor;
                return Some((threads / WARP_WIDTH).into());
            }
            _ => return None,
        }))
    }

    fn special_on_axis(&mut self, stem: &str, axis: u8) -> Option<Operand> {
        let (which, by_cluster) = match stem {
            "%tid" => (Special::ThreadId(axis), None),
            "%ntid" => (Special::BlockDim(axis), None),
            "%ctaid" => (Special::CtaId(axis), None),
            "%nctaid" => (Special::GridDim(axis), None),
            "%cluster_nctaid" => (Special::ClusterDim(axis), None),
            "%cluster_ctaid" => (Special::CtaId(axis), Some(Rem)),
            "%clusterid" => (Special::CtaId(axis), Some(Div)),
            "%nclusterid" => (Special::GridDim(axis), Some(Div)),
            _ => return None,
        };
        let value = self.ir.special(which);
        let Some(op) = by_cluster else { return Some(value) };
        let size = self.ir.special(Special::ClusterDim(axis));
        Some(self.ir.word(op, value, size))
    }

    pub fn cluster_size(&mut self) -> Operand {
        let [x, y, z] = [0, 1, 2].map(|axis| self.ir.special(Special::ClusterDim(axis)));
        let area = self.ir.word(Mul, x, y);
        self.ir.word(Mul, area, z)
    }

    fn lane_mask(&mut self, relation: &str) -> Option<Operand> {
        let (of_lane_zero, is_inverted) = match relation {
            "eq" => (1, false),
            "ge" => (!0, false),
            "gt" => (!1, false),
            "lt" => (!0, true),
            "le" => (!1, true),
            _ => return None,
        };
        let lane = self.ir.special(Special::Lane);
        let mask = self.ir.word(ShiftLeft, of_lane_zero, lane);
        Some(if is_inverted { self.ir.word(Xor, mask, !0) } else { mask })
    }
}
