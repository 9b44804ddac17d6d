//! Which lowering each opcode has, and the instructions that are only hints.

use std::sync::LazyLock;

use hashbrown::HashMap;
use warpsift_ir::{FloatOp, IntegerOp, Op, Operand, Type};

use super::video::Video;
use super::{Lowered, Lowering};
use crate::Input;
use crate::cursor::Parsed;
use crate::ptx::syntax::{Instruction, error_at};

type Lower = fn(&mut Lowering) -> Lowered;

const LOWERINGS: &[(&str, Lower)] = &[
    ("abs", |l| if l.is_on_floats() { l.float_sign(FloatOp::Abs) } else { l.abs() }),
    ("activemask", |l| l.activemask()),
    ("add", |l| if l.is_on_floats() { l.float_basic(FloatOp::Add) } else { l.add(false) }),
    ("addc", |l| l.add_with_carry(false, true)),
    ("alloca", |l| l.alloca()),
    ("and", |l| l.logic(IntegerOp::And)),
    ("applypriority", |l| l.cache_hint()),
    ("atom", |l| l.atomic(true)),
    ("bar", |l| l.barrier(true)),
    ("barrier", |l| l.barrier(false)),
    ("bfe", |l| l.bfe()),
    ("bfi", |l| l.bfi()),
    ("bfind", |l| l.bfind()),
    ("bmsk", |l| l.bmsk()),
    ("bra", |l| l.bra()),
    ("brev", |l| l.on_all_bits(IntegerOp::ReverseBits)),
    ("brkpt", |l| l.trap()),
    ("brx", |l| l.brx()),
    ("call", |l| l.call()),
    ("clusterlaunchcontrol", |l| l.cluster_launch_control()),
    ("clz", |l| l.on_all_bits(IntegerOp::LeadingZeros)),
    ("cnot", |l| l.cnot()),
    ("copysign", |l| l.copysign()),
    ("cos", |l| l.approximate(FloatOp::Cos)),
    ("cp", |l| l.cp()),
    ("createpolicy", |l| l.createpolicy()),
    ("cvt", |l| l.cvt()),
    ("cvta", |l| l.cvta()),
    ("discard", |l| l.discard()),
    ("div", |l| if l.is_on_floats() { l.float_div() } else { l.divide(IntegerOp::Div) }),
    ("dp2a", |l| l.dot_product(2)),
    ("dp4a", |l| l.dot_product(4)),
    ("elect", |l| l.elect()),
    ("ex2", |l| l.approximate(FloatOp::Exp2)),
    ("exit", |l| l.exit()),
    ("fence", |l| l.fence()),
    ("fma", |l| l.float_basic(FloatOp::Fma)),
    ("fns", |l| l.fns()),
    ("getctarank", |l| l.getctarank()),
    ("griddepcontrol", |l| l.griddepcontrol()),
    ("isspacep", |l| l.isspacep()),
    ("ld", |l| l.load(false)),
    ("ldmatrix", |l| l.ldmatrix()),
    ("ldu", |l| l.load(true)),
    ("lg2", |l| l.approximate(FloatOp::Log2)),
    ("lop3", |l| l.lop3()),
    ("mad", |l| if l.is_on_floats() { l.float_basic(FloatOp::Fma) } else { l.mad(false) }),
    ("mad24", |l| l.multiply_24(true)),
    ("madc", |l| l.mad(true)),
    ("mapa", |l| l.mapa()),
    ("match", |l| l.match_lanes()),
    ("max", |l| if l.is_on_floats() { l.float_extreme(true) } else { l.extreme(IntegerOp::Max) }),
    ("mbarrier", |l| l.mbarrier()),
    ("membar", |l| l.membar()),
    ("min", |l| if l.is_on_floats() { l.float_extreme(false) } else { l.extreme(IntegerOp::Min) }),
    ("mma", |l| l.mma()),
    ("mov", |l| l.mov()),
    ("movmatrix", |l| l.movmatrix()),
    ("mul", |l| if l.is_on_floats() { l.float_basic(FloatOp::Mul) } else { l.mul() }),
    ("mul24", |l| l.multiply_24(false)),
    ("multimem", |l| l.multimem()),
    ("nanosleep", |l| l.nanosleep()),
    ("neg", |l| if l.is_on_floats() { l.float_sign(FloatOp::Neg) } else { l.neg() }),
    ("not", |l| l.not()),
    ("or", |l| l.logic(IntegerOp::Or)),
    ("pmevent", |l| l.pmevent()),
    ("popc", |l| l.on_all_bits(IntegerOp::CountOnes)),
    ("prefetch", |l| l.cache_hint()),
    ("prefetchu", |l| l.cache_hint()),
    ("prmt", |l| l.prmt()),
    ("rcp", |l| l.rcp()),
    ("red", |l| l.atomic(false)),
    ("redux", |l| l.redux()),
    ("rem", |l| l.divide(IntegerOp::Rem)),
    ("ret", |l| l.ret()),
    ("rsqrt", |l| l.approximate(FloatOp::Rsqrt)),
    ("sad", |l| l.sad()),
    ("selp", |l| l.selp()),
    ("set", |l| l.set()),
    ("setmaxnreg", |l| l.setmaxnreg()),
    ("setp", |l| l.setp()),
    ("shf", |l| l.shf()),
    ("shfl", |l| l.shfl()),
    ("shl", |l| l.shift(IntegerOp::ShiftLeft)),
    ("shr", |l| l.shift(IntegerOp::ShiftRight)),
    ("sin", |l| l.approximate(FloatOp::Sin)),
    ("slct", |l| l.slct()),
    ("sqrt", |l| l.sqrt()),
    ("st", |l| l.store()),
    ("stackrestore", |l| l.stackrestore()),
    ("stacksave", |l| l.stacksave()),
    ("stmatrix", |l| l.stmatrix()),
    ("sub", |l| if l.is_on_floats() { l.float_basic(FloatOp::Sub) } else { l.add(true) }),
    ("subc", |l| l.add_with_carry(true, true)),
    ("szext", |l| l.szext()),
    ("tanh", |l| l.approximate(FloatOp::Tanh)),
    ("tcgen05", |l| l.tcgen05()),
    ("tensormap", |l| l.tensormap()),
    ("testp", |l| l.testp()),
    ("trap", |l| l.trap()),
    ("vabsdiff", |l| l.scalar_video(Video::Distance)),
    ("vabsdiff2", |l| l.packed_video(Video::Distance, 2)),
    ("vabsdiff4", |l| l.packed_video(Video::Distance, 1)),
    ("vadd", |l| l.scalar_video(Video::Plain(IntegerOp::Add))),
    ("vadd2", |l| l.packed_video(Video::Plain(IntegerOp::Add), 2)),
    ("vadd4", |l| l.packed_video(Video::Plain(IntegerOp::Add), 1)),
    ("vavrg2", |l| l.packed_video(Video::Average, 2)),
    ("vavrg4", |l| l.packed_video(Video::Average, 1)),
    ("vmad", |l| l.vmad()),
    ("vmax", |l| l.scalar_video(Video::Plain(IntegerOp::Max))),
    ("vmax2", |l| l.packed_video(Video::Plain(IntegerOp::Max), 2)),
    ("vmax4", |l| l.packed_video(Video::Plain(IntegerOp::Max), 1)),
    ("vmin", |l| l.scalar_video(Video::Plain(IntegerOp::Min))),
    ("vmin2", |l| l.packed_video(Video::Plain(IntegerOp::Min), 2)),
    ("vmin4", |l| l.packed_video(Video::Plain(IntegerOp::Min), 1)),
    ("vote", |l| l.vote()),
    ("vset", |l| l.scalar_video(Video::Compare)),
    ("vset2", |l| l.packed_video(Video::Compare, 2)),
    ("vset4", |l| l.packed_video(Video::Compare, 1)),
    ("vshl", |l| l.scalar_video(Video::Shift(IntegerOp::ShiftLeft))),
    ("vshr", |l| l.scalar_video(Video::Shift(IntegerOp::ShiftRight))),
    ("vsub", |l| l.scalar_video(Video::Plain(IntegerOp::Sub))),
    ("vsub2", |l| l.packed_video(Video::Plain(IntegerOp::Sub), 2)),
    ("vsub4", |l| l.packed_video(Video::Plain(IntegerOp::Sub), 1)),
    ("wgmma", |l| l.wgmma()),
    ("wmma", |l| l.wmma()),
    ("xor", |l| l.logic(IntegerOp::Xor)),
];

const OF_TEXTURES: &[&str] = &["tex", "tld4", "txq", "istypep", "suld", "sust", "sured", "suq"];

pub fn lowering_of(input: &Input, instruction: &Instruction) -> Parsed<Lower> {
    static BY_OPCODE: LazyLock<HashMap<&str, Lower>> =
        LazyLock::new(|| LOWERINGS.iter().copied().collect());
    let &Instruction { opcode, mnemonic, .. } = instruction;
    BY_OPCODE.get(opcode).copied().ok_or_else(|| match OF_TEXTURES.contains(&opcode) {
        true => error_at(input, mnemonic, format!("`{mnemonic}` is not modelled"))
            .with_help("textures and surfaces are not supported"),
        false => error_at(input, opcode, format!("unknown instruction `{mnemonic}`"))
            .suggesting(opcode, LOWERINGS.iter().map(|&(known, _)| known)),
    })
}

impl Lowering<'_, '_> {
    fn is_on_floats(&self) -> bool {
        self.qualifiers.peek_type().is_some_and(|ty| ty.element.is_float())
    }

    /// A prefetch or a priority changes no value, and never faults.
    fn cache_hint(&mut self) -> Lowered {
        self.any_space();
        self.qualifiers.require_any(&[
            "L1",
            "L2",
            "L2::evict_last",
            "L2::evict_normal",
            "tensormap",
        ])?;
        self.operands_and_optional::<1>(1).map(drop)
    }

    /// The policy is opaque, and only ever a hint.
    fn createpolicy(&mut self) -> Lowered {
        self.qualifiers.require_any(&["range", "fractional", "cvt"])?;
        self.qualifiers.take_any(&["global", "L2"]);
        while self.qualifiers.parse(|name| name.strip_prefix("L2::evict_")).is_some() {}
        self.qualifiers.require(&["b64"])?;
        let ([policy], _) = self.operands_and_optional(3)?;
        self.write(policy, Type::U64, &Operand::wide(0))
    }

    /// Only a profiler sees it.
    fn pmevent(&mut self) -> Lowered {
        self.qualifiers.take("mask");
        self.operands::<1>().map(drop)
    }

    fn nanosleep(&mut self) -> Lowered {
        self.qualifiers.require(&["u32"])?;
        let [duration] = self.operands()?;
        self.word(duration)?;
        self.ir.emit(Op::Sleep);
        Ok(())
    }

    fn griddepcontrol(&mut self) -> Lowered {
        let waits = self.qualifiers.one_of(&[("launch_dependents", false), ("wait", true)])?;
        self.operands::<0>()?;
        self.ir.emit(if waits { Op::WaitForEarlierLaunches } else { Op::LaunchDependents });
        Ok(())
    }
}
