//! Float loops. Only these use the host's fused multiply-add, and only where it is an instruction.

use warpsift_ir::FloatOp::{self, *};
use warpsift_ir::{Arith, Clamp, FloatMode, Rounding, Type};

use super::{join, split};
use crate::compare::holds;
use crate::double::{self, settle_nan};
use crate::float::{apply, flush_tiny};
use crate::format::Format;
use crate::kernel::Code;

const SINGLE: Format = Format::of(Type::F32);

#[inline(always)]
pub fn mode(rounding: Rounding, flush: bool) -> FloatMode {
    FloatMode { rounding, flush, clamp: Clamp::None, packed: false }
}

#[inline(always)]
pub fn nearest(flush: bool) -> FloatMode {
    mode(Rounding::NearestEven, flush)
}

pub fn code(op: FloatOp, ty: Type, mode: FloatMode) -> Option<Code> {
    let is_plain = mode == nearest(false);
    match (ty, mode.rounding) {
        _ if mode.clamp != Clamp::None => None,
        (Type::F32, _) if is_plain => plain_single(op).or_else(|| single(op)),
        (Type::F32, Rounding::NearestEven) => single(op),
        (Type::F32, rounding) => directed_single(op, rounding),
        (Type::F16 | Type::Bf16, Rounding::NearestEven) if !mode.flush => half(op, ty),
        (Type::F64, _) if is_plain => plain_double(op),
        _ => None,
    }
}

#[inline(always)]
fn fused(a: u32, b: u32, c: u32, flush: bool) -> u32 {
    let (x, y, z) = (SINGLE.read(a, flush), SINGLE.read(b, flush), SINGLE.read(c, flush));
    let result = flush_tiny(x.mul_add(y, z), (2.0 * x).mul_add(y, 2.0 * z), flush);
    SINGLE.write(result, nearest(flush))
}

fn plain_single(op: FloatOp) -> Option<Code> {
    macro_rules! plain {
        ($name:ident, $inputs:tt, $($argument:tt),+) => {
            kernel!($inputs => [apply($name, Type::F32, nearest(false), $($argument),+)])
        };
    }
    match op {
        Fma => kernel!([a, b, c] => [fused(a, b, c, false)]),
        _ => loops!(op, plain, Add Sub Mul Div Min Max: [a, b] => a b 0;),
    }
}

fn single(op: FloatOp) -> Option<Code> {
    macro_rules! flushing {
        ($name:ident, $inputs:tt, $($argument:tt),+) => {
            kernel!(Arith::Float(_, _, FloatMode { flush, .. }), {}
                $inputs => [apply($name, Type::F32, nearest(flush), $($argument),+)])
        };
    }
    match op {
        Fma => kernel!([a, b, c] => [fused(a, b, c, true)]),
        _ => loops!(op, flushing,
            Neg Abs Sqrt Rsqrt Exp2 Log2 Tanh RoundToWhole: [a] => a 0 0;
            Add Sub Mul Div Min Max Minimum Maximum: [a, b] => a b 0;
        ),
    }
}

/// Those that compilers use inside `exp`, `pow`, `floor` and their kin.
fn directed_single(op: FloatOp, rounding: Rounding) -> Option<Code> {
    macro_rules! directed {
        ($name:ident, $rounding:ident, $inputs:tt, $($argument:tt),+) => {
            kernel!(Arith::Float(_, _, FloatMode { flush, .. }), {}
                $inputs => [apply($name, Type::F32, mode($rounding, flush), $($argument),+)])
        };
    }
    use Rounding::*;
    match (op, rounding) {
        (Fma, Down) => directed!(Fma, Down, [a, b, c], a, b, c),
        (Add, TowardZero) => directed!(Add, TowardZero, [a, b], a, b, 0),
        (RoundToWhole, Down) => directed!(RoundToWhole, Down, [a], a, 0, 0),
        (RoundToWhole, Up) => directed!(RoundToWhole, Up, [a], a, 0, 0),
        (RoundToWhole, TowardZero) => directed!(RoundToWhole, TowardZero, [a], a, 0, 0),
        _ => None,
    }
}

/// Works on both halves, and drops the upper result unless the word is packed.
fn half(op: FloatOp, ty: Type) -> Option<Code> {
    macro_rules! halves {
        ($name:ident, $inputs:tt, $($argument:tt),+) => {
            kernel!(Arith::Float(_, _, mode), {
                let kept = if mode.packed { u32::MAX } else { 0xffff };
            } $inputs => {
                let low = apply($name, TYPE, nearest(false), $($argument),+);
                [(low | apply($name, TYPE, nearest(false), $($argument >> 16),+) << 16) & kept]
            })
        };
    }
    macro_rules! of_type {
        ($ty:expr) => {{
            const TYPE: Type = $ty;
            loops!(op, halves, Add Sub Mul Min Max: [a, b] => a b 0; Fma: [a, b, c] => a b c;)
        }};
    }
    if ty == Type::F16 { of_type!(Type::F16) } else { of_type!(Type::Bf16) }
}

#[inline(always)]
fn join_double(low: u32, high: u32) -> f64 {
    f64::from_bits(join(low, high))
}

fn plain_double(op: FloatOp) -> Option<Code> {
    macro_rules! binary {
        ($op:ident, $operator:tt) => {
            kernel!([a, b, c, d] => {
                let (x, y) = (join_double(a, b), join_double(c, d));
                split(settle_nan($op, x $operator y, x, y, 0.0).to_bits())
            })
        };
    }
    match op {
        Add => binary!(Add, +),
        Sub => binary!(Sub, -),
        Mul => binary!(Mul, *),
        Div => binary!(Div, /),
        Fma => kernel!([a, b, c, d, e, f] => {
            let (x, y, z) = (join_double(a, b), join_double(c, d), join_double(e, f));
            split(settle_nan(Fma, x.mul_add(y, z), x, y, z).to_bits())
        }),
        _ => None,
    }
}

pub fn comparison(ty: Type) -> Option<Code> {
    macro_rules! in_format {
        ($format:expr) => {
            kernel!(Arith::Compare { test, flush, .. }, {}
                [a, b] => [holds(test, $format.read(a, flush), $format.read(b, flush))])
        };
    }
    match ty {
        Type::F32 => in_format!(SINGLE),
        Type::F16 => in_format!(Format::of(Type::F16)),
        Type::Bf16 => in_format!(Format::of(Type::Bf16)),
        Type::F64 => kernel!(Arith::Compare { test, flush, .. }, {} [a, b, c, d] => {
            [holds(test, double::read(join(a, b), flush), double::read(join(c, d), flush))]
        }),
        _ => None,
    }
}
