//! What an operand of an instruction names: an operand of the block, a register or a number.

use std::ops::RangeInclusive;

use warpsift_ir::{Arith, Operand, Operands};

use super::{ALL_LANES, Assembly};
use crate::cursor::Parsed;
use crate::llvm::lower::{Value, ZERO};
use crate::llvm::types::Ty;

/// More than the registers in any file.
const MOST_REGISTERS: u32 = 1024;

/// `$1`, `${1}` or `${1:modifier}`.
fn operand_index(text: &str) -> Option<usize> {
    text.strip_prefix('$')?.trim_matches(['{', '}']).split(':').next()?.parse().ok()
}

/// `v3`, `s[4:7]` or `vcc`, as a file and some of its numbers.
fn machine_registers(text: &str) -> Option<(&str, RangeInclusive<u32>)> {
    match text {
        "vcc" => return Some(("vcc", 0..=1)),
        "vcc_lo" => return Some(("vcc", 0..=0)),
        _ => {}
    }
    let (file, numbers) = text.split_at(text.find(|it: char| !it.is_ascii_lowercase())?);
    let numbers = numbers.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let [first, last] =
        [first, last].map(|it| it.trim().parse().ok().filter(|&it| it < MOST_REGISTERS));
    let file = if file == "acc" { "a" } else { file };
    ["v", "s", "a"].contains(&file).then_some((file, first?..=last?))
}

impl Assembly<'_, '_, '_> {
    /// A constraint such as `={v0}` makes an operand another name for that register.
    pub(super) fn bind_registers(&mut self, constraints: &str) -> Parsed<()> {
        let constraints = constraints.split(',').filter(|it| !it.starts_with('~'));
        for (index, constraint) in constraints.take(self.operands.len()).enumerate() {
            let name = constraint.split_once('{').and_then(|it| it.1.strip_suffix('}'));
            if let Some(name) = name.filter(|name| machine_registers(name).is_some()) {
                let words = self.operands[index].words.clone();
                self.write_scalar(name, &words)?;
                self.bound.insert(index, name.to_owned());
            }
        }
        Ok(())
    }

    /// Gives each output that is bound to a register what the block has left there.
    pub(super) fn unbind_outputs(&mut self, outputs: usize) -> Parsed<()> {
        for index in 0..outputs {
            if let Some(name) = self.bound.remove(&index) {
                let count = self.operands[index].ty.words();
                let words = self.read(&name, count)?;
                self.write_scalar(&format!("${index}"), &words)?;
            }
        }
        Ok(())
    }

    fn bound_register(&self, text: &str) -> Option<String> {
        self.bound.get(&operand_index(text)?).cloned()
    }

    /// A sum of products of constants.
    pub(super) fn immediate(&self, text: &str) -> Option<u32> {
        let factor = |text: &str| {
            let text = text.trim();
            if let Some(index) = operand_index(text) {
                let word = self.operands.get(index)?.words.first()?;
                return if let Operand::Constant(word) = word { Some(*word) } else { None };
            }
            match text.strip_prefix("0x") {
                Some(digits) => u32::from_str_radix(digits, 16).ok(),
                None => text.parse::<i64>().ok().map(|number| number as u32),
            }
        };
        let product = |text: &str| {
            text.split('*').try_fold(1u32, |all, it| Some(all.wrapping_mul(factor(it)?)))
        };
        let text = text.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(text);
        text.split('+').try_fold(0u32, |all, it| Some(all.wrapping_add(product(it)?)))
    }

    /// The type that the source gave an operand.
    pub(super) fn type_of(&self, text: &str) -> Option<&Ty> {
        Some(&self.operands.get(operand_index(text)?)?.ty)
    }

    pub(super) fn words_in(&self, text: &str) -> usize {
        let registers = machine_registers(text).map(|(_, numbers)| numbers.count());
        self.type_of(text).map(Ty::words).or(registers).unwrap_or(1)
    }

    /// The first `count` words of an operand.
    pub(super) fn read(&mut self, text: &str, count: usize) -> Parsed<Operands> {
        if let Some(name) = self.bound_register(text) {
            return self.read(&name, count);
        }
        let mut words: Operands = if let Some(index) = operand_index(text) {
            self.operands.get(index).ok_or_else(|| self.this.ill_typed())?.words.clone()
        } else if let Some(number) = self.immediate(text) {
            let sign = if text.starts_with('-') { u32::MAX } else { 0 };
            [number.into(), sign.into()][..].into()
        } else if let Some(parts) =
            text.strip_prefix("[$").and_then(|_| text[1..].strip_suffix(']'))
        {
            parts.split(',').map(|it| Ok(self.read(it.trim(), 1)?[0])).collect::<Parsed<_>>()?
        } else if matches!(text, "exec" | "exec_lo") {
            self.this.ballot(self.is_active)
        } else {
            self.read_registers(text).ok_or_else(|| {
                self.this
                    .error(format!("the assembly reads `{text}`, whose value is not known here"))
            })?
        };
        words.resize(count, ZERO);
        Ok(words)
    }

    fn read_registers(&mut self, text: &str) -> Option<Operands> {
        if text == "m0" {
            // A copy, since `m0` is the one register that is written more than once.
            return Some(self.this.builder.compute(Arith::Move, &[self.this.m0?.into()]));
        }
        let (file, numbers) = machine_registers(text)?;
        numbers.map(|number| self.registers.get(&(file.to_owned(), number)).copied()).collect()
    }

    /// Writes a vector register, in the lanes that are active.
    pub(super) fn write(&mut self, text: &str, words: &[Operand]) -> Parsed<()> {
        if self.is_active == ALL_LANES {
            return self.write_scalar(text, words);
        }
        let old = self.old(text, words.len());
        let words = self.this.builder.select(self.is_active, words, &old);
        self.write_scalar(text, &words)
    }

    /// What a destination holds before it is written.
    pub(super) fn old(&mut self, text: &str, count: usize) -> Operands {
        self.read(text, count).unwrap_or_else(|_| Operands::from_elem(Operand::Undefined, count))
    }

    pub(super) fn write_scalar(&mut self, text: &str, words: &[Operand]) -> Parsed<()> {
        if let Some(name) = self.bound_register(text) {
            return self.write_scalar(&name, words);
        }
        if let Some(index) = operand_index(text) {
            let ty = self.type_of(text).ok_or_else(|| self.this.ill_typed())?.clone();
            let words = if ty.bits() < 32 { &self.this.cut(words, 0, ty.bits()) } else { words };
            self.operands[index] = Value::new(&ty, words.into());
        } else if text == "m0" {
            self.this.set_m0(words[0]);
        } else if matches!(text, "exec" | "exec_lo") {
            self.is_active = self.own_bit(words)?;
        } else {
            let unknown = || self.this.error(format!("a write to `{text}` is not modelled"));
            let (file, numbers) = machine_registers(text).ok_or_else(unknown)?;
            let padded = words.iter().copied().chain(std::iter::repeat(ZERO));
            self.registers.extend(numbers.map(|number| (file.to_owned(), number)).zip(padded));
        }
        Ok(())
    }

    /// The lane's bit of a mask of lanes.
    pub(super) fn own_bit(&mut self, mask: &[Operand]) -> Parsed<Operand> {
        let mask = Value::new(&Ty::Int(self.this.linker.target.warp_width), mask.into());
        Ok(self.this.builtin("amdgcn.inverse.ballot", vec![mask], &Ty::BOOL)?[0])
    }
}
