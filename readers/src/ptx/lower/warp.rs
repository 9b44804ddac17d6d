//! Exchanges between the lanes of a warp (W2 to W4).

use smallvec::smallvec;
use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Collective, CollectiveOp, Comparison, Op, Operand, Special, Type};

use super::memory::REDUCTIONS;
use super::values::{ONE, ZERO};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::types::{WIDE_BITS, WORD_INTEGERS};

pub const WHOLE_WARP: Operand = Operand::Constant(!0);

impl Lowering<'_, '_> {
    fn collective(
        &mut self,
        op: CollectiveOp,
        members: impl Into<Option<Operand>>,
        inputs: &[Operand],
    ) -> Operand {
        let output = self.ir.new_reg();
        let (members, outputs) = (members.into().into_iter().collect(), smallvec![output]);
        let collective = Collective { op, members, inputs: inputs.into(), outputs };
        self.ir.emit(Op::Collective(Box::new(collective)));
        output.into()
    }

    pub fn gather(
        &mut self,
        members: impl Into<Option<Operand>>,
        value: Operand,
        lane: Operand,
    ) -> Operand {
        self.collective(CollectiveOp::Gather, members, &[value, lane, Operand::Undefined])
    }

    pub fn ballot(&mut self, members: impl Into<Option<Operand>>, predicate: Operand) -> Operand {
        self.collective(CollectiveOp::Ballot, members, &[predicate])
    }

    /// Takes the last operand. Without `.sync` there is none, and whoever is here takes part (W4).
    fn members(&mut self) -> Parsed<Option<Operand>> {
        if self.qualifiers.take("sync") {
            self.split_off_last().and_then(|mask| self.word(mask)).map(Some)
        } else {
            Ok(None)
        }
    }

    pub fn shfl(&mut self) -> Lowered {
        let mode = self.qualifiers.require_any(&["bfly", "down", "idx", "up"])?;
        self.qualifiers.require(&["b32"])?;
        let members = self.members()?;
        let [d, value, b, c] = self.operands()?;
        let (value, b, c) = (self.word(value)?, self.word(b)?, self.word(c)?);
        let lane = self.ir.special(Special::Lane);
        let shifted = self.ir.word(ShiftRight, c, 8);
        let segment = self.ir.word(And, shifted, 31);
        let within = self.ir.word(Xor, segment, 31);
        let (first, reach) = (self.ir.word(And, lane, segment), self.ir.word(And, c, within));
        let bound = self.ir.word(Or, first, reach);
        let b = self.ir.word(And, b, if mode == "idx" { within } else { 31.into() });
        let source = match mode {
            "bfly" => self.ir.word(Xor, lane, b),
            "down" => self.ir.word(Add, lane, b),
            "up" => self.ir.word(Sub, lane, b),
            _ => self.ir.word(Or, first, b),
        };
        let test = if mode == "up" { Comparison::GE } else { Comparison::LE };
        let is_in_range = self.test(test, Type::I32, &[source], &[bound]);
        let source = self.pick(is_in_range, source, lane);
        let result = self.gather(members, value, source);
        self.write_with_predicate(d, result, is_in_range)
    }

    pub fn vote(&mut self) -> Lowered {
        let mode = self.qualifiers.require_any(&["ballot", "all", "any", "uni"])?;
        self.qualifiers.require(&[if mode == "ballot" { "b32" } else { "pred" }])?;
        let members = self.members()?;
        let [d, predicate] = self.operands()?;
        let predicate = self.predicate(predicate)?;
        let mut nobody_has = |value: u32| {
            let has = self.test_word(Comparison::EQ, predicate, value);
            let lanes = self.ballot(members, has);
            self.test_word(Comparison::EQ, lanes, 0)
        };
        let result = match mode {
            "all" => nobody_has(0),
            "uni" => {
                let (all, none) = (nobody_has(0), nobody_has(1));
                self.ir.word(Or, all, none)
            }
            _ => {
                let lanes = self.ballot(members, predicate);
                if mode == "ballot" {
                    return self.write(d, Type::U32, &[lanes]);
                }
                self.test_word(Comparison::NE, lanes, 0)
            }
        };
        self.write(d, Type::U1, &[result])
    }

    pub fn match_lanes(&mut self) -> Lowered {
        let needs_all = self.qualifiers.one_of(&[("any", false), ("all", true)])?;
        self.qualifiers.require(&["sync"])?;
        let ty = self.qualifiers.ty(&[WIDE_BITS])?;
        let [d, value, members] = self.operands()?;
        let (value, members) = (self.read(value, ty)?, self.word(members)?);
        let alike = self.collective(CollectiveOp::Match, members, &value);
        if !needs_all {
            return self.write(d, Type::U32, &[alike]);
        }
        let present = self.ballot(members, ONE);
        let all_agree = self.test_word(Comparison::EQ, alike, present);
        let lanes = self.pick(all_agree, present, ZERO);
        self.write_with_predicate(d, lanes, all_agree)
    }

    pub fn redux(&mut self) -> Lowered {
        let op = self.qualifiers.one_of(&REDUCTIONS[..6])?;
        self.qualifiers.require(&["sync"])?;
        let ty = self.qualifiers.ty(&[WORD_INTEGERS, &["b32", "f32"]])?.element;
        let [of_magnitudes, keeps_nan] =
            ["abs", "NaN"].map(|name| ty == Type::F32 && self.qualifiers.take(name));
        let [d, value, members] = self.operands()?;
        let (mut value, members) = (self.word(value)?, self.word(members)?);
        if of_magnitudes {
            value = self.ir.word(And, value, u32::MAX >> 1);
        }
        let mut result = self.collective(CollectiveOp::Reduce(op, ty), members, &[value]);
        if keeps_nan {
            let is_nan = self.test(Comparison::UNORDERED, ty, &[value], &[value]);
            let any = self.ballot(members, is_nan);
            let any = self.test_word(Comparison::NE, any, 0);
            result = self.pick(any, (u32::MAX >> 1).into(), result);
        }
        self.write(d, ty, &[result])
    }

    /// Picks the lowest lane (W4).
    pub fn elect(&mut self) -> Lowered {
        self.qualifiers.require(&["sync"])?;
        let [d, members] = self.operands()?;
        let members = self.word(members)?;
        let present = self.ballot(members, ONE);
        let leader = self.integer(TrailingZeros, Type::U32, &[&[present]])[0];
        let lane = self.ir.special(Special::Lane);
        let is_leader = self.test_word(Comparison::EQ, lane, leader);
        self.write_with_predicate(d, leader, is_leader)
    }

    pub fn activemask(&mut self) -> Lowered {
        self.qualifiers.require(&["b32"])?;
        let [d] = self.operands()?;
        let output = self.destination(d, Type::U32)?[0];
        self.ir.emit(Op::Special { which: Special::ActiveMask(0), output });
        Ok(())
    }

    /// Lane `4 * row + pair` gets column `row` of the rows `2 * pair` and the next.
    pub fn movmatrix(&mut self) -> Lowered {
        self.qualifiers.require(&["sync", "aligned", "m8n8", "trans", "b16"])?;
        let [d, a] = self.operands()?;
        let (a, [row, pair]) = (self.word(a)?, self.group_and_member());
        let holder = self.ir.word(ShiftRight, row, 1);
        let first = self.integer(MulAdd, Type::U32, &[&[pair, 8.into(), holder]])[0];
        let second = self.ir.word(Add, first, 4);
        let [low, high] = [first, second].map(|lane| self.gather(WHOLE_WARP, a, lane));
        let is_odd = self.ir.word(And, row, 1);
        let selector = self.pick(is_odd, 0x7632.into(), 0x5410.into());
        let result = self.permute(low, high, selector);
        self.write(d, Type::U32, &[result])
    }

    /// Which group of four lanes this one is in, and its place there.
    pub fn group_and_member(&mut self) -> [Operand; 2] {
        let lane = self.ir.special(Special::Lane);
        [self.ir.word(ShiftRight, lane, 2), self.ir.word(And, lane, 3)]
    }
}
