//! The intrinsics, a file for each family.

mod buffer;
mod classify;
mod direct;
mod ids;
mod integer;
mod lanes;
mod math;
mod matrix;
mod memory;
mod narrow_floats;
mod packed;
mod sync;
mod transposed;

use std::ops::Range;

use warpsift_ir::{InputError, Operand, Operands};

pub use sync::Wait;

use super::value::Packet;
use super::{Binding, Lowering, Value};
use crate::cursor::Parsed;
use crate::llvm::syntax::{Attribute, Call, Expression, Typed};
use crate::llvm::types::Ty;

/// These only guide an optimiser, a scheduler, a cache or a debugger.
const HINTS: [&str; 22] = [
    "assume",
    "dbg.",
    "donothing",
    "experimental.convergence.",
    "fake.use",
    "invariant.",
    "lifetime.",
    "prefetch",
    "pseudoprobe",
    "sideeffect",
    "var.annotation",
    "amdgcn.flat.prefetch",
    "amdgcn.global.prefetch",
    "amdgcn.iglp.opt",
    "amdgcn.s.buffer.prefetch.",
    "amdgcn.s.decperflevel",
    "amdgcn.s.incperflevel",
    "amdgcn.s.nop",
    "amdgcn.s.prefetch.",
    "amdgcn.s.setprio",
    "amdgcn.s.ttracedata",
    "amdgcn.sched.",
];

/// The words of the result, or `None` when the intrinsic is of another family.
type Lowered = Parsed<Option<Operands>>;

struct Intrinsic<'a> {
    /// Without `llvm.`.
    name: &'a str,
    /// Also without the types at its end.
    stem: &'a str,
    arguments: Vec<Value>,
    /// The arguments as they are written, with their attributes.
    written: &'a [(Typed<'a>, Vec<Attribute<'a>>)],
    result: &'a Ty,
    mismatch: &'a dyn Fn() -> InputError,
}

impl Intrinsic<'_> {
    fn result(&self) -> &Ty {
        self.result
    }

    fn require(&self, holds: bool) -> Parsed<()> {
        if holds { Ok(()) } else { Err((self.mismatch)()) }
    }

    fn value(&self, index: usize) -> Parsed<&Value> {
        self.arguments.get(index).filter(|value| value.bits() > 0).ok_or_else(self.mismatch)
    }

    fn word(&self, index: usize) -> Parsed<Operand> {
        match self.value(index)?.words[..] {
            [word] => Ok(word),
            _ => Err((self.mismatch)()),
        }
    }

    fn words<const N: usize>(&self) -> Parsed<[Operand; N]> {
        let words: Vec<_> = (0..N).map(|index| self.word(index)).collect::<Parsed<_>>()?;
        words.try_into().map_err(|_| (self.mismatch)())
    }

    fn constant(&self, index: usize) -> Parsed<u32> {
        if let Operand::Constant(word) = self.word(index)? {
            Ok(word)
        } else {
            Err((self.mismatch)())
        }
    }

    /// The first `count` arguments, which must have the type of the result.
    fn like_result(&self, count: usize) -> Parsed<&[Value]> {
        let are_alike = |values: &&[Value]| values.iter().all(|value| value.ty == *self.result());
        self.arguments.get(..count).filter(are_alike).ok_or_else(self.mismatch)
    }

    /// The stem of one of AMD's intrinsics, or else nothing.
    fn amd(&self) -> &str {
        self.stem.strip_prefix("amdgcn.").unwrap_or_default()
    }
}

fn one(word: impl Into<Operand>) -> Lowered {
    Ok(Some([word.into()][..].into()))
}

fn nothing() -> Lowered {
    Ok(Some(Operands::new()))
}

impl<'a> Lowering<'a, '_> {
    pub(super) fn intrinsic(
        &mut self,
        name: &'a str,
        written: &Range<usize>,
        call: &'a Call<'a>,
    ) -> Parsed<Binding> {
        let stem = stem(name);
        if HINTS.iter().any(|&hint| stem == hint || hint.ends_with('.') && name.starts_with(hint)) {
            return Ok(Binding::Value(Value::filled(&call.result, Operand::Undefined)));
        }
        if let Some(packet) = Packet::named(stem) {
            return Ok(Binding::Packet(packet, 0));
        }
        if stem == "experimental.noalias.scope.decl"
            && let Some(Expression::Metadata(list)) =
                call.arguments.first().map(|(list, _)| &list.value)
        {
            self.declare_scopes(list);
            return Ok(Binding::Value(Value::new(&Ty::Void, Operands::new())));
        }
        let arguments = call
            .arguments
            .iter()
            .map(|(argument, _)| self.value(argument))
            .collect::<Parsed<_>>()?;
        let words = self.lower_intrinsic(name, arguments, &call.arguments, &call.result)?;
        let words = words.ok_or_else(|| {
            let message = format!("the intrinsic `llvm.{name}` is not modelled");
            self.linker.input.error(written.clone(), message).with_help(
                "check a build of the kernel that does not use it; docs/amd.md lists the families that are modelled",
            )
        })?;
        Ok(Binding::Value(Value::new(&call.result, words)))
    }

    /// The intrinsic that does the work of an instruction in assembly.
    pub fn builtin(&mut self, name: &str, arguments: Vec<Value>, result: &Ty) -> Parsed<Operands> {
        let words = self.lower_intrinsic(name, arguments, &[], result)?;
        words.ok_or_else(|| {
            self.error(format!("this assembly needs `llvm.{name}`, which is not modelled"))
        })
    }

    fn lower_intrinsic(
        &mut self,
        name: &str,
        arguments: Vec<Value>,
        written: &[(Typed, Vec<Attribute>)],
        result: &Ty,
    ) -> Lowered {
        let (input, span) = (self.linker.input, self.builder.origin.span());
        let mismatch = || {
            input.error(
                span.clone(),
                format!("these are not the arguments and result of `llvm.{name}`"),
            )
        };
        let intrinsic =
            Intrinsic { name, stem: stem(name), arguments, written, result, mismatch: &mismatch };
        let families = [
            ids::lower,
            sync::lower,
            integer::lower,
            math::lower,
            classify::lower,
            packed::lower,
            narrow_floats::lower,
            memory::lower,
            lanes::lower,
            direct::lower,
            transposed::lower,
            buffer::lower,
            matrix::lower,
        ];
        for lower in families {
            if let Some(words) = lower(self, &intrinsic)? {
                return intrinsic.require(words.len() == result.words()).map(|()| Some(words));
            }
        }
        Ok(None)
    }
}

/// Drops the types by which an intrinsic is overloaded, such as `.v4f32.p1`.
fn stem(name: &str) -> &str {
    let is_type = |part: &str| {
        let element = part
            .strip_prefix('v')
            .map_or(part, |vector| vector.trim_start_matches(|c: char| c.is_ascii_digit()));
        let is_number = |digits: &str| digits.parse::<u32>().is_ok();
        element == "bf16" || element.strip_prefix(['i', 'f', 'p']).is_some_and(is_number)
    };
    let mut stem = name;
    while let Some((rest, _)) = stem.rsplit_once('.').filter(|(_, last)| is_type(last)) {
        stem = rest;
    }
    stem
}
