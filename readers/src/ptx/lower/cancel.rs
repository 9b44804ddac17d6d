//! `clusterlaunchcontrol` (T39).

use warpsift_ir::*;

use super::addresses::SHARED_SPACES;
use super::copies::{ON_BARRIER, small_copy};
use super::{Lowered, Lowering};

const AXES: &[(&str, Option<usize>)] = &[
    ("get_first_ctaid", None),
    ("get_first_ctaid::x", Some(0)),
    ("get_first_ctaid::y", Some(1)),
    ("get_first_ctaid::z", Some(2)),
];

impl Lowering<'_, '_> {
    pub fn cluster_launch_control(&mut self) -> Lowered {
        let asks = self.qualifiers.one_of(&[("try_cancel", true), ("query_cancel", false)])?;
        self.qualifiers.require(&["b128"])?;
        if asks { self.try_cancel() } else { self.query_cancel() }
    }

    fn try_cancel(&mut self) -> Lowered {
        self.qualifiers.require(&["async", ON_BARRIER])?;
        let space = self.space_among(&SHARED_SPACES[..2]);
        let multicast = self.qualifiers.take("multicast::cluster::all").then(|| {
            let size = self.cluster_size();
            let beyond = self.ir.word(IntegerOp::ShiftLeft, 1, size);
            self.ir.word(IntegerOp::Sub, beyond, 1)
        });
        let [response, barrier] = self.operands()?;
        let completion = Completion::Barrier(self.shared_address(barrier, space)?);
        let copy = small_copy(
            CopyEnd::Cancellation,
            self.shared_address(response, space)?,
            16,
            completion,
        );
        self.ir.emit(Op::Copy(Box::new(AsyncCopy { multicast, proxy: Proxy::Async, ..copy })));
        Ok(())
    }

    fn query_cancel(&mut self) -> Lowered {
        let axis = if self.qualifiers.take("is_canceled") {
            None
        } else {
            Some(self.qualifiers.one_of(AXES)?)
        };
        self.qualifiers.require(match axis {
            None => &["pred"],
            Some(None) => &["v4", "b32"],
            Some(Some(_)) => &["b32"],
        })?;
        let [d, response] = self.operands()?;
        let words = self.read(response, Type::U128)?;
        let is_cancelled = self.ir.word(IntegerOp::And, words[2], 1);
        let Some(axis) = axis else { return self.write(d, Type::U1, &[is_cancelled]) };
        let [y, z] = [0, 2].map(|at| self.extract(words[1], at, Type::U16, 32));
        let unknown = [Operand::Undefined; 4];
        let first = self.ir.select(is_cancelled, &[words[0], y, z, unknown[3]], &unknown);
        match axis {
            Some(axis) => self.write(d, Type::U32, &first[axis..]),
            None => self
                .write_vector(d, Type::U32.into(), 4, |this, regs| this.ir.assign(&regs, &first)),
        }
    }
}
