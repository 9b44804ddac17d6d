//! Numbers as people write them, and their bits in each element type.

use half::{bf16, f16};
use warpsift_ir::{Arith, FloatMode, InputError, Type};

const TYPE_NAMES: [(&str, Type); 18] = [
    ("u8", Type::U8),
    ("i8", Type::I8),
    ("u16", Type::U16),
    ("i16", Type::I16),
    ("u32", Type::U32),
    ("i32", Type::I32),
    ("u64", Type::U64),
    ("i64", Type::I64),
    ("u128", Type::U128),
    ("i128", Type::I128),
    ("e4m3", Type::E4m3),
    ("e5m2", Type::E5m2),
    ("e4m3fnuz", Type::E4m3Fnuz),
    ("e5m2fnuz", Type::E5m2Fnuz),
    ("f16", Type::F16),
    ("bf16", Type::Bf16),
    ("f32", Type::F32),
    ("f64", Type::F64),
];

/// The element type that a `dtype` names.
pub fn type_named(name: &str) -> Result<Type, InputError> {
    let names = TYPE_NAMES.map(|(name, _)| name);
    TYPE_NAMES.iter().find(|(known, _)| *known == name).map(|&(_, ty)| ty).ok_or_else(|| {
        InputError::new(format!("unknown dtype `{name}`"))
            .with_help(format!("the dtypes are {}", names.join(", ")))
    })
}

/// The `dtype` that stores this type.
pub fn type_name(ty: Type) -> &'static str {
    let stored = if ty == Type::Tf32 { Type::F32 } else { ty };
    TYPE_NAMES.iter().find(|&&(_, known)| known == stored).map_or("u8", |(name, _)| name)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// Decimal, hexadecimal after `0x`, or a float. A float too large for 64 bits is refused.
    pub(crate) fn parse(text: &str) -> Option<Number> {
        let integer = match text.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16),
            None => text.parse(),
        };
        let float =
            || text.parse().ok().filter(|x: &f64| !x.is_infinite() || text.ends_with("inf"));
        integer.ok().map(Number::Integer).or_else(|| float().map(Number::Float))
    }

    pub(crate) fn as_f64(self) -> f64 {
        match self {
            Number::Integer(integer) => integer as f64,
            Number::Float(float) => float,
        }
    }

    /// Its little-endian bytes as this type, which must hold it.
    pub fn encode(self, ty: Type) -> Result<Vec<u8>, InputError> {
        let bits = match self {
            _ if ty.is_float() => self.as_float_type(ty)?,
            Number::Integer(integer) => as_integer_type(integer, ty)?,
            Number::Float(float) if float.fract() == 0.0 && float.abs() < i128::MAX as f64 => {
                as_integer_type(float as i128, ty)?
            }
            Number::Float(float) => {
                let message =
                    format!("{float:?} is not a whole number that {} holds", type_name(ty));
                return Err(InputError::new(message));
            }
        };
        Ok(bits.to_le_bytes()[..ty.bytes()].to_vec())
    }

    /// As `encode`, for a parameter: compilers do not record whether an integer one is signed.
    pub(crate) fn encode_parameter(self, ty: Type) -> Result<Vec<u8>, InputError> {
        let integers = TYPE_NAMES.iter().map(|&(_, ty)| ty).filter(|ty| !ty.is_float());
        let mut same_width = integers.filter(|other| !ty.is_float() && other.bits() == ty.bits());
        self.encode(ty)
            .or_else(|error| same_width.find_map(|other| self.encode(other).ok()).ok_or(error))
    }

    fn as_float_type(self, ty: Type) -> Result<u128, InputError> {
        let value = self.as_f64();
        let (bits, stays_finite) = round(value, ty);
        if value.is_finite() && !stays_finite {
            return Err(InputError::new(format!("{value:?} does not fit in {}", type_name(ty))));
        }
        Ok(bits.into())
    }
}

fn as_integer_type(integer: i128, ty: Type) -> Result<u128, InputError> {
    let spare = 128 - ty.bits();
    let fits = match ty.is_signed() {
        true => integer << spare >> spare == integer,
        false => integer >= 0 && (integer as u128).leading_zeros() >= spare,
    };
    fits.then_some(integer as u128)
        .ok_or_else(|| InputError::new(format!("{integer} does not fit in {}", type_name(ty))))
}

/// The nearest value of a float type, and whether that is finite.
pub fn round(value: f64, ty: Type) -> (u64, bool) {
    match ty {
        Type::F64 => (value.to_bits(), value.is_finite()),
        Type::F32 | Type::Tf32 => ((value as f32).to_bits().into(), (value as f32).is_finite()),
        Type::F16 => {
            let half = f16::from_f32(round_to_odd(value));
            (half.to_bits().into(), half.is_finite())
        }
        Type::Bf16 => {
            let half = bf16::from_f32(round_to_odd(value));
            (half.to_bits().into(), half.is_finite())
        }
        _ => {
            let convert = Arith::Convert { from: Type::F32, to: ty, mode: FloatMode::default() };
            let words = warpsift_arith::evaluate(convert, &[round_to_odd(value).to_bits()]);
            let [bits, ..] = words.expect("every float type can be converted to");
            (bits.into(), warpsift_arith::to_f64(ty, bits.into()).is_finite())
        }
    }
}

/// Narrows so that a second, nearest rounding to fewer bits is as right as a single one.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if value.is_nan() || f64::from(nearest) == value {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}
