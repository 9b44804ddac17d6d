//! PTX's types, and its literals as bits of those types.

use warpsift_ir::Type;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ty {
    pub element: Type,
    /// Two elements lie side by side.
    pub packed: bool,
    /// A `.b` type, which says only how wide a value is.
    pub untyped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer(i64),
    /// The bits of an `f32`, which keep a NaN's payload.
    Single(u32),
    Double(f64),
}

/// The names of the types that an instruction allows.
pub type TypeSet = &'static [&'static str];

pub const PREDICATE: TypeSet = &["pred"];
pub const BYTES: TypeSet = &["b8", "u8", "s8"];
pub const BITS: TypeSet = &["b16", "b32", "b64"];
pub const WIDE_BITS: TypeSet = &["b32", "b64"];
pub const INTEGERS: TypeSet = &["u16", "u32", "u64", "s16", "s32", "s64"];
pub const WORD_INTEGERS: TypeSet = &["u32", "s32"];
pub const WIDE_INTEGERS: TypeSet = &["u32", "s32", "u64", "s64"];
pub const PACKED_INTEGERS: TypeSet = &["u16x2", "s16x2"];
pub const FLOATS: TypeSet = &["f32", "f64"];
pub const HALVES: TypeSet = &["f16", "f16x2", "bf16", "bf16x2"];

impl Ty {
    pub fn named(name: &str) -> Option<Ty> {
        use Type::*;
        let scalar = name.strip_suffix("x2").unwrap_or(name);
        let element = match scalar {
            "pred" | "b1" => U1,
            "u4" => U4,
            "s4" => I4,
            "b8" | "u8" => U8,
            "s8" => I8,
            "b16" | "u16" => U16,
            "s16" => I16,
            "b32" | "u32" => U32,
            "s32" => I32,
            "b64" | "u64" => U64,
            "s64" => I64,
            "b128" => U128,
            "e2m1" => E2m1,
            "e2m3" => E2m3,
            "e3m2" => E3m2,
            "e4m3" => E4m3,
            "e5m2" => E5m2,
            "f16" => F16,
            "bf16" => Bf16,
            "tf32" => Tf32,
            "f32" => F32,
            "f64" => F64,
            _ => return None,
        };
        let untyped = name.starts_with('b') && element != Bf16;
        let packed = scalar != name;
        (!packed || element.bits() <= 16 || element == F32).then_some(Ty {
            element,
            packed,
            untyped,
        })
    }

    pub fn bits(self) -> u32 {
        self.element.bits() << u32::from(self.packed)
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub fn words(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    /// The bits of a literal of this type, if it can have that type.
    pub fn encode(self, literal: Literal) -> Option<u128> {
        let bits = match (literal, self.element) {
            (Literal::Integer(value), Type::U1) => u128::from(value != 0),
            (Literal::Integer(value), Type::F32 | Type::F64) if value != 0 => return None,
            (Literal::Integer(value), _) => value as u128,
            // The assembler does not convert these bits for an `f64`.
            (Literal::Single(bits), ty) if self.bits() == 32 || ty == Type::F64 => bits.into(),
            (Literal::Double(value), _) if self.bits() == 64 => value.to_bits().into(),
            (Literal::Double(value), Type::F32 | Type::U32) => (value as f32).to_bits().into(),
            _ => return None,
        };
        Some(bits & (u128::MAX >> (128 - self.bits())))
    }
}

impl From<Type> for Ty {
    fn from(element: Type) -> Self {
        Ty { element, packed: false, untyped: false }
    }
}

/// The narrowest unsigned type that holds this many bits.
pub fn unsigned(bits: u32) -> Type {
    match bits {
        ..=1 => Type::U1,
        2..=8 => Type::U8,
        9..=16 => Type::U16,
        17..=32 => Type::U32,
        33..=64 => Type::U64,
        _ => Type::U128,
    }
}
