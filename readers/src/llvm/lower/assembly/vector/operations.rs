//! What a vector or scalar instruction computes, from its name.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{FloatOp, IntegerOp, Operand, Operands, Type};

use super::Assembly;
use crate::cursor::Parsed;
use crate::llvm::lower::{Value, ZERO};
use crate::llvm::types::Ty;

/// A name such as `cvt_pk_f16_f32`, without its `v_` or `s_`.
pub struct Signature<'t> {
    name: &'t str,
    /// The name without its types.
    operation: &'t str,
    pub result: Type,
    source: Type,
    /// The destination is the last source too.
    pub accumulates: bool,
    /// A 16-bit result leaves the rest of its register alone.
    pub keeps_other_half: bool,
}

pub fn type_named(name: &str) -> Option<Type> {
    Some(match name {
        "f16" => Type::F16,
        "bf16" => Type::Bf16,
        "f32" => Type::F32,
        "f64" => Type::F64,
        "b16" | "u16" => Type::U16,
        "i16" => Type::I16,
        "b32" | "u32" => Type::U32,
        "i32" => Type::I32,
        "b64" | "u64" => Type::U64,
        "i64" => Type::I64,
        _ => return None,
    })
}

impl<'t> Signature<'t> {
    pub fn of(name: &'t str) -> Option<Self> {
        let (rest, last) = name.rsplit_once('_')?;
        let (operation, before) = rest.rsplit_once('_').unwrap_or((rest, ""));
        let (operation, result, source) = match (type_named(before), type_named(last)) {
            _ if name.starts_with("dot") => (operation, Type::U32, Type::U32),
            _ if matches!(before, "fp8" | "bf8") => (operation, Type::U16, Type::F32),
            (Some(_), Some(source)) if operation.starts_with("cvt_pk") => {
                (operation, Type::U32, source)
            }
            (Some(_), None) if operation == "cvt_pk" => (operation, Type::U64, Type::U32),
            (Some(result), source) => (operation, result, source.unwrap_or(Type::U32)),
            (None, Some(ty)) => (rest.trim_end_matches("_nc").trim_end_matches("_num"), ty, ty),
            (None, None) => (rest, Type::U32, Type::U32),
        };
        let accumulates = matches!(operation, "fmac" | "mac")
            || name.starts_with("dot") && operation.ends_with('c');
        let keeps_other_half = matches!(before, "fp8" | "bf8");
        Some(Signature { name, operation, result, source, accumulates, keeps_other_half })
    }

    pub fn source(&self, index: usize) -> Type {
        match (self.operation, index) {
            ("cndmask", 2) => Type::U64,
            ("ldexp", 1) | ("lshlrev" | "lshrrev" | "ashrrev", 0) => Type::U32,
            ("lshl" | "lshr" | "ashr" | "lshl_add", 1) => Type::U32,
            ("mad", 2) => self.result,
            _ => self.source,
        }
    }
}

impl Assembly<'_, '_, '_> {
    /// `None` if the operation is not modelled, or takes another number of sources.
    pub(super) fn evaluate(
        &mut self,
        signature: &Signature,
        sources: &[Operands],
    ) -> Parsed<Option<Operands>> {
        let &Signature { name, operation, result, source, .. } = signature;
        let words: Vec<Operand> = sources.iter().map(|words| words[0]).collect();
        let one = |word: Operand| Ok(Some([word][..].into()));
        match (operation, sources) {
            ("mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov", [a]) => Ok(Some(a.clone())),
            ("cndmask", [a, b, mask]) => {
                let is_set = self.own_bit(mask)?;
                Ok(Some(self.this.builder.select(is_set, b, a)))
            }
            ("pack", [a, b]) => Ok(Some(self.this.join(&[(a, 16), (b, 16)]))),
            _ if operation.starts_with("cvt") => self.conversion(signature, sources),
            _ if operation.starts_with("dot") => {
                let (count, ty) = (&operation[3..operation.len().min(4)], name.rsplit('_').next());
                let name = match ty.unwrap_or_default() {
                    _ if name.contains("_f16_") || name.contains("_bf16_") => return Ok(None),
                    "f16" => "fdot2".to_owned(),
                    "bf16" => "fdot2.f32.bf16".to_owned(),
                    "i16" | "i8" | "i4" => format!("sdot{count}"),
                    "u16" | "u8" | "u4" => format!("udot{count}"),
                    _ => return Ok(None),
                };
                one(self.on_words(&name, &[&words[..], &[ZERO]].concat())?)
            }
            ("perm" | "alignbit" | "alignbyte" | "readfirstlane" | "readlane", _) => {
                one(self.on_words(operation, &words)?)
            }
            ("mbcnt_lo" | "mbcnt_hi", _) => {
                one(self.on_words(&operation.replace('_', "."), &words)?)
            }
            ("bfe", [_, _, _]) => {
                one(self.on_words(if source.is_signed() { "sbfe" } else { "ubfe" }, &words)?)
            }
            ("sad" | "msad" | "sad_hi", _) if !name.ends_with("32") => {
                let words_or_bytes = name.replace('_', ".");
                one(self.on_words(&words_or_bytes, &words)?)
            }
            ("mul" | "mul_hi" | "mad", [_, _, ..]) if name.ends_with("24") => {
                let (half, ty) =
                    (if operation == "mul_hi" { "hi" } else { "" }, &name[name.len() - 3..]);
                let product = self.on_words(&format!("mul{half}.{ty}"), &words[..2])?;
                one(self.this.word(Add, product, words.get(2).copied().unwrap_or(ZERO)))
            }
            _ if result != source => Ok(None),
            _ if result.is_float() => self.on_floats(operation, result, sources),
            _ => Ok(self.on_integers(operation, result, sources)),
        }
    }

    fn on_floats(
        &mut self,
        name: &str,
        ty: Type,
        sources: &[Operands],
    ) -> Parsed<Option<Operands>> {
        let mut float = |op, a: &Operands, b: &Operands| self.this.float(op, ty, &[a, b]);
        let (intrinsic, count) = match (name, sources) {
            ("add", [a, b]) => return Ok(Some(float(FloatOp::Add, a, b))),
            ("mul", [a, b]) => return Ok(Some(float(FloatOp::Mul, a, b))),
            ("sub", [a, b]) | ("subrev", [b, a]) => return Ok(Some(float(FloatOp::Sub, a, b))),
            ("mad" | "mac", [a, b, c]) => {
                let product = float(FloatOp::Mul, a, b);
                return Ok(Some(float(FloatOp::Add, &product, c)));
            }
            ("min3" | "max3" | "minimum3" | "maximum3", [_, _, c]) => {
                let name = &name[..name.len() - 1];
                let Some(first) = self.on_floats(name, ty, &sources[..2])? else { return Ok(None) };
                return self.on_floats(name, ty, &[first, c.clone()]);
            }
            ("fma" | "fmac", _) => ("fma", 3),
            ("med3", _) => ("amdgcn.fmed3", 3),
            ("min", _) => ("minnum", 2),
            ("max", _) => ("maxnum", 2),
            ("minimum" | "maximum" | "ldexp", _) => (name, 2),
            ("sqrt" | "floor" | "ceil" | "trunc", _) => (name, 1),
            ("rndne", _) => ("roundeven", 1),
            ("exp", _) => ("exp2", 1),
            ("rcp" | "rsq" | "log" | "sin" | "cos" | "fract", _) => (&*format!("amdgcn.{name}"), 1),
            _ => return Ok(None),
        };
        let value = |(index, words): (usize, &Operands)| {
            let ty = if (name, index) == ("ldexp", 1) { Ty::WORD } else { Ty::Float(ty) };
            Value::new(&ty, words.clone())
        };
        let arguments = sources.iter().enumerate().map(value).collect();
        (sources.len() == count)
            .then(|| self.this.builtin(intrinsic, arguments, &Ty::Float(ty)))
            .transpose()
    }

    fn on_integers(&mut self, name: &str, ty: Type, sources: &[Operands]) -> Option<Operands> {
        let ones = Operands::from_elem((u32::MAX >> (32 - ty.bits().min(32))).into(), ty.words());
        let mut apply = |op: IntegerOp, a: &[Operand], b: &[Operand]| {
            if matches!(op, ShiftLeft | ShiftRight) {
                let amount = self.this.word(And, b[0], ty.bits() - 1);
                return self.this.integer(op, ty, &[a, &[amount]]);
            }
            self.this.integer(op, ty, &[a, b])
        };
        let (first, then) = match name {
            "add3" => (Add, Add),
            "or3" => (Or, Or),
            "xor3" => (Xor, Xor),
            "min3" => (Min, Min),
            "max3" => (Max, Max),
            "and_or" => (And, Or),
            "xad" => (Xor, Add),
            "mad" => (Mul, Add),
            "lshl_add" => (ShiftLeft, Add),
            "lshl_or" => (ShiftLeft, Or),
            "add_lshl" => (Add, ShiftLeft),
            _ => {
                return Some(match (name, sources) {
                    ("add", [a, b]) => apply(Add, a, b),
                    ("sub", [a, b]) | ("subrev", [b, a]) => apply(Sub, a, b),
                    ("mul" | "mul_lo", [a, b]) => apply(Mul, a, b),
                    ("mul_hi", [a, b]) => apply(MulHigh, a, b),
                    ("min", [a, b]) => apply(Min, a, b),
                    ("max", [a, b]) => apply(Max, a, b),
                    ("and", [a, b]) => apply(And, a, b),
                    ("or", [a, b]) => apply(Or, a, b),
                    ("xor", [a, b]) => apply(Xor, a, b),
                    ("not", [a]) => apply(Xor, a, &ones),
                    ("lshl", [a, b]) | ("lshlrev", [b, a]) => apply(ShiftLeft, a, b),
                    ("lshr" | "ashr", [a, b]) | ("lshrrev" | "ashrrev", [b, a]) => {
                        apply(ShiftRight, a, b)
                    }
                    ("bfi", [mask, a, b]) => {
                        let differing = apply(Xor, a, b);
                        let chosen = apply(And, &differing, mask);
                        apply(Xor, &chosen, b)
                    }
                    ("med3" | "sad", [a, b, c]) => {
                        let (low, high) = (apply(Min, a, b), apply(Max, a, b));
                        if name == "sad" {
                            let distance = apply(Sub, &high, &low);
                            return Some(apply(Add, &distance, c));
                        }
                        let upper = apply(Min, &high, c);
                        apply(Max, &low, &upper)
                    }
                    ("bfrev" | "brev", [a]) => self.this.integer(ReverseBits, ty, &[a]),
                    ("bcnt", [a, b]) => {
                        let count = self.this.integer(CountOnes, ty, &[a]);
                        self.this.integer(Add, Type::U32, &[&count, &b[..1]])
                    }
                    _ => return None,
                });
            }
        };
        let [a, b, c] = sources else { return None };
        let partial = apply(first, a, b);
        Some(apply(then, &partial, c))
    }

    fn conversion(
        &mut self,
        signature: &Signature,
        sources: &[Operands],
    ) -> Parsed<Option<Operands>> {
        let &Signature { name, result, source, .. } = signature;
        let parts: Vec<_> = name.split('_').skip(1).collect();
        let words: Vec<Operand> = sources.iter().map(|words| words[0]).collect();
        let word = match (&parts[..], sources) {
            (["f32", byte @ ("ubyte0" | "ubyte1" | "ubyte2" | "ubyte3")], [a]) => {
                let byte = self.this.cut(a, 8 * usize::from(byte.as_bytes()[5] - b'0'), 8);
                self.this.convert(Type::U32, Type::F32, &byte)[0]
            }
            (["f32", from @ ("fp8" | "bf8")], [a]) => {
                self.on_words(&format!("cvt.f32.{from}"), &[a[0], ZERO])?
            }
            (["pk", "f32", from @ ("fp8" | "bf8")], [a]) => {
                let arguments = [a[0], ZERO].map(|word| Value::filled(&Ty::WORD, word)).into();
                let name = format!("amdgcn.cvt.pk.f32.{from}");
                return self.this.builtin(&name, arguments, &Ty::Int(64)).map(Some);
            }
            (["pk", to @ ("fp8" | "bf8"), "f32"], [a, b]) => {
                self.on_words(&format!("cvt.pk.{to}.f32"), &[a[0], b[0], ZERO, ZERO])?
            }
            (["pk", to @ ("f16" | "bf16"), "f32"], [_, _]) => {
                let to = if *to == "f16" { Type::F16 } else { Type::Bf16 };
                let [a, b] = [0, 1].map(|at| self.this.convert(source, to, &sources[at]));
                self.this.join(&[(&a, 16), (&b, 16)])[0]
            }
            (["pkrtz", "f16", "f32"] | ["pk", "rtz", "f16", "f32"], _) => {
                self.on_words("cvt.pkrtz", &words)?
            }
            (["off", "f32", "i4"], _) => self.on_words("cvt.off.f32.i4", &words)?,
            ([_, from], [a])
                if type_named(from).is_some() && result.is_float() | source.is_float() =>
            {
                return Ok(Some(self.this.convert(source, result, a)));
            }
            _ => return Ok(None),
        };
        Ok(Some([word][..].into()))
    }
}
