//! Operands: names, literals, aggregates and constant expressions.

use half::{bf16, f16};
use warpsift_ir::Type;

use super::instruction::{BINARY, CASTS};
use super::parser::{Kind, Parser, unescape};
use super::{Expression, Operation, Typed};
use crate::cursor::Parsed;
use crate::llvm::types::Ty;

const KEYWORDS: [&str; 13] = [
    "true",
    "false",
    "null",
    "none",
    "zeroinitializer",
    "undef",
    "poison",
    "splat",
    "c",
    "getelementptr",
    "inf",
    "nan",
    "qnan",
];

impl<'a> Parser<'a> {
    pub fn typed(&mut self) -> Parsed<Typed<'a>> {
        let ty = self.ty()?;
        self.value(ty)
    }

    pub fn typed_list<const N: usize>(&mut self) -> Parsed<[Typed<'a>; N]> {
        let mut operands = vec![self.typed()?];
        while operands.len() < N {
            self.cursor.expect(",")?;
            operands.push(self.typed()?);
        }
        operands.try_into().map_err(|_| self.cursor.expected("an operand"))
    }

    /// Whether the next word starts a value, and so is no attribute.
    pub fn at_value(&self) -> bool {
        let word = self.cursor.peek().text;
        word.starts_with("f0x")
            || [&KEYWORDS[..], &CASTS, &BINARY].iter().any(|set| set.contains(&word))
    }

    pub fn value(&mut self, ty: Ty) -> Parsed<Typed<'a>> {
        let start = self.cursor.peek().start;
        let value = self.nested(|parser| parser.expression(&ty))?;
        Ok(Typed { ty, value, span: self.cursor.span_from(start) })
    }

    fn expression(&mut self, ty: &Ty) -> Parsed<Expression<'a>> {
        let token = self.cursor.peek();
        let starts_value = matches!(token.kind, Some(Kind::Local | Kind::Global | Kind::Number));
        if !(starts_value || self.at_value() || ["<", "[", "{"].contains(&token.text)) {
            return Err(self.cursor.expected("a value"));
        }
        self.cursor.advance();
        Ok(match (token.kind, token.text) {
            (Some(Kind::Local), name) => Expression::Local(&name[1..]),
            (Some(Kind::Global), name) => Expression::Global(&name[1..]),
            (_, "null" | "none" | "zeroinitializer") => Expression::Zero,
            (_, "undef" | "poison") => Expression::Undefined,
            (_, "c") => {
                Expression::Bytes(unescape(self.cursor.expect_kind(Kind::Text, "a string")?.text))
            }
            (_, "[") => Expression::Members(self.list("]", Self::typed)?),
            (_, "{") => Expression::Members(self.list("}", Self::typed)?),
            (_, "<") if self.cursor.eat("{") => {
                let members = self.list("}", Self::typed)?;
                self.cursor.expect(">")?;
                Expression::Members(members)
            }
            (_, "<") => Expression::Members(self.list(">", Self::typed)?),
            (_, "splat") => Expression::Splat(Box::new(self.parenthesised(Self::typed)?)),
            (_, word)
                if word == "getelementptr" || CASTS.contains(&word) || BINARY.contains(&word) =>
            {
                Expression::Computed(Box::new(self.constant_expression(word)?))
            }
            (_, text) => Expression::Bits(self.literal(text, ty)?.ok_or_else(|| {
                self.error_from(token.start, "this is not a value of the type before it")
            })?),
        })
    }

    pub fn parenthesised<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.cursor.expect("(")?;
        let parsed = parse(self)?;
        self.cursor.expect(")")?;
        Ok(parsed)
    }

    fn constant_expression(&mut self, opcode: &'a str) -> Parsed<Operation<'a>> {
        self.skip_flags()?;
        self.parenthesised(|parser| match opcode {
            "getelementptr" => parser.element_pointer(),
            _ if CASTS.contains(&opcode) => parser.cast(opcode),
            _ => parser.typed_list().map(|[a, b]| Operation::Binary(opcode, a, b)),
        })
    }

    fn literal(&mut self, text: &str, ty: &Ty) -> Parsed<Option<Vec<u32>>> {
        let payload = if text.ends_with("nan") && self.cursor.at("(") {
            self.skip_brackets()?
        } else {
            "0x0"
        };
        Ok(match (ty, text) {
            (Ty::Int(1), "true" | "false") => Some(vec![u32::from(text == "true")]),
            (Ty::Int(bits), _) => integer_words(text, *bits),
            (Ty::Float(ty), _) => float_bits(text, payload, *ty)
                .map(|bits| [bits as u32, (bits >> 32) as u32][..ty.words()].to_vec()),
            _ => None,
        })
    }
}

/// A decimal number of any width, in two's complement.
fn integer_words(text: &str, bits: u32) -> Option<Vec<u32>> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let mut words = vec![0; bits.div_ceil(32) as usize];
    let multiply_add = |words: &mut [u32], factor: u64, addend: u32| {
        words.iter_mut().fold(u64::from(addend), |carry, word| {
            let sum = u64::from(*word) * factor + carry;
            *word = sum as u32;
            sum >> 32
        })
    };
    for digit in digits.chars() {
        if multiply_add(&mut words, 10, digit.to_digit(10)?) != 0 {
            return None;
        }
    }
    if text.starts_with('-') {
        words.iter_mut().for_each(|word| *word = !*word);
        multiply_add(&mut words, 1, 1);
    }
    *words.last_mut()? &= u32::MAX >> (bits.wrapping_neg() % 32);
    (!digits.is_empty()).then_some(words)
}

fn float_bits(text: &str, payload: &str, ty: Type) -> Option<u64> {
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let all_bits = u64::MAX >> (64 - ty.bits());
    if let Some(digits) = ["f0x", "0xH", "0xR"].iter().find_map(|prefix| text.strip_prefix(prefix))
    {
        return hex(digits).filter(|&bits| bits <= all_bits);
    }
    // The older hexadecimal form gives every type as a double.
    if let Some(digits) = text.strip_prefix("0x") {
        return Some(narrow(f64::from_bits(hex(digits)?), ty));
    }
    if text.ends_with("nan") {
        let infinity = narrow(f64::INFINITY, ty);
        let quiet = u64::from(!text.ends_with("snan")) << (infinity.trailing_zeros() - 1);
        let sign = u64::from(text.starts_with('-')) << (ty.bits() - 1);
        return Some((sign | infinity | quiet | hex(payload.strip_prefix("0x")?)?) & all_bits);
    }
    let value =
        if ty == Type::F64 { text.parse().ok()? } else { f64::from(text.parse::<f32>().ok()?) };
    Some(narrow(value, ty))
}

fn narrow(value: f64, ty: Type) -> u64 {
    // Done on the bits, since a cast may change a NaN's payload.
    let single = match value.to_bits() {
        bits if value.is_nan() => {
            (bits >> 32) as u32 & 0xff80_0000 | (bits >> 29) as u32 & 0x7f_ffff
        }
        _ => (value as f32).to_bits(),
    };
    match ty {
        Type::F16 => f16::from_f32(f32::from_bits(single)).to_bits().into(),
        Type::Bf16 => bf16::from_f32(f32::from_bits(single)).to_bits().into(),
        Type::F32 => single.into(),
        _ => value.to_bits(),
    }
}
