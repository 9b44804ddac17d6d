//! Reads operands as words, and finds the words that results go to.

use smallvec::smallvec;
use warpsift_ir::{Arith, InputError, IntegerOp, Operand, Operands, Regs, Type};

use super::scopes::{Register, Symbol};
use super::values::{constant, operands_of};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::{Form, Term};
use crate::ptx::types::Literal;
use crate::ptx::types::*;

pub type Arg<'a> = &'a Term<'a>;

impl<'a> Lowering<'a, '_> {
    /// All the operands, when there must be `N`.
    pub fn operands<const N: usize>(&self) -> Parsed<&'a [Term<'a>; N]> {
        Ok(self.operands_and_optional::<N>(0)?.0)
    }

    /// The first `N` operands, and the at most `optional` that follow.
    pub fn operands_and_optional<const N: usize>(
        &self,
        optional: usize,
    ) -> Parsed<(&'a [Term<'a>; N], &'a [Term<'a>])> {
        self.qualifiers.finish()?;
        let split = self.terms.split_first_chunk().filter(|(_, rest)| rest.len() <= optional);
        split.ok_or_else(|| self.wrong_count(N, N + optional))
    }

    pub fn counted_operands(&self, count: usize) -> Parsed<&'a [Term<'a>]> {
        self.qualifiers.finish()?;
        if self.terms.len() == count { Ok(self.terms) } else { Err(self.wrong_count(count, count)) }
    }

    fn wrong_count(&self, least: usize, most: usize) -> InputError {
        let (mnemonic, found) = (self.qualifiers.mnemonic, self.terms.len());
        let wanted = match (least, most) {
            (1, 1) => "1 operand".to_owned(),
            _ if least == most => format!("{least} operands"),
            _ => format!("{least} to {most} operands"),
        };
        self.error(mnemonic, format!("`{mnemonic}` takes {wanted}, not {found}"))
    }

    /// Sets aside the last operand, which must be there.
    pub fn split_off_last(&mut self) -> Parsed<Arg<'a>> {
        let (last, rest) = self.terms.split_last().ok_or_else(|| self.wrong_count(1, 1))?;
        self.terms = rest;
        Ok(last)
    }

    /// The register that a term names, if it names one.
    pub fn as_register(&mut self, term: &Term<'a>) -> Option<Register> {
        match (&term.form, term.elements()) {
            (&Form::Name(name, 0), _) => match self.find(name)? {
                Symbol::Register(register) => Some(register),
                _ => None,
            },
            (Form::List(_), [only]) => self.as_register(only),
            _ => None,
        }
    }

    fn register(&mut self, term: &Term<'a>) -> Parsed<Register> {
        if let Some(register) = self.as_register(term) {
            return Ok(register);
        }
        term.name().map(|name| self.resolve(name)).transpose()?;
        Err(self.error(term.text, "expected a register"))
    }

    fn wrong_width(&self, term: &Term, found: u32, wanted: u32) -> InputError {
        let shown = |bits| if bits == 1 { "a predicate".into() } else { format!("{bits} bits") };
        let (mnemonic, found, wanted) = (self.qualifiers.mnemonic, shown(found), shown(wanted));
        self.error(
            term.text,
            format!("`{}` holds {found}, but `{mnemonic}` needs {wanted}", term.text),
        )
    }

    fn check_width(&self, term: &Term, register: Register, bits: u32) -> Lowered {
        match register.bits * register.vector as u32 {
            found if found == bits && register.vector == 1 => Ok(()),
            found => Err(self.wrong_width(term, found, bits)),
        }
    }

    pub fn read(&mut self, term: &Term<'a>, ty: impl Into<Ty>) -> Parsed<Operands> {
        let ty = ty.into();
        if let Some(register) = self.as_register(term) {
            self.check_width(term, register, ty.bits())?;
            return Ok(operands_of(&register.words()));
        }
        match (&term.form, term.elements()) {
            (&Form::Literal(literal), _) if let Some(bits) = ty.encode(literal) => {
                Ok(constant(bits, ty.bits()))
            }
            (Form::Not(inner), _) if ty.bits() == 1 => {
                let predicate = self.predicate(inner)?;
                Ok(smallvec![self.ir.word(IntegerOp::Xor, predicate, 1)])
            }
            (Form::List(_), [only]) => self.read(only, ty),
            (&Form::Name(name, offset), _) => {
                let (value, found) = self.named_value(name, offset)?;
                if (found == Type::U1) != (ty.bits() == 1) {
                    return Err(self.wrong_width(term, found.bits(), ty.bits()));
                }
                Ok(self.resize(&value, found, ty.bits()))
            }
            _ => Err(self.error(term.text, "expected a register, or a constant of its type")),
        }
    }

    /// A special register, an address, or a register plus a constant.
    fn named_value(&mut self, name: &'a str, offset: i64) -> Parsed<(Operands, Type)> {
        let (value, ty) = match self.special_register(name)? {
            Some(special) => special,
            None => match self.resolve(name)? {
                Symbol::Register(register) if register.vector == 1 && register.bits > 1 => {
                    (operands_of(&register.words()), unsigned(register.bits))
                }
                symbol => (self.address_of_symbol(name, symbol)?.1[..].into(), Type::U64),
            },
        };
        Ok((self.plus(value, ty, offset), ty))
    }

    pub fn plus(&mut self, value: Operands, ty: Type, offset: i64) -> Operands {
        match offset {
            0 => value,
            _ => self.integer(IntegerOp::Add, ty, &[&value, &constant(offset as u128, ty.bits())]),
        }
    }

    /// Stores and conversions may read the low part of a wider register.
    pub fn read_low(&mut self, term: Arg<'a>, ty: Ty) -> Parsed<Operands> {
        match self.as_register(term).filter(|register| register.bits > ty.bits()) {
            Some(register) => {
                let words = operands_of(&register.words());
                Ok(self.resize(&words, unsigned(register.bits), ty.bits()))
            }
            None => self.read(term, ty),
        }
    }

    /// The words of several operands of one type.
    pub fn read_all(&mut self, terms: &'a [Term<'a>], ty: impl Into<Ty>) -> Parsed<Operands> {
        let (ty, mut words) = (ty.into(), Operands::new());
        for term in terms {
            words.extend(self.read(term, ty)?);
        }
        Ok(words)
    }

    pub fn word(&mut self, term: &Term<'a>) -> Parsed<Operand> {
        Ok(self.read(term, Type::U32)?[0])
    }

    pub fn predicate(&mut self, term: &Term<'a>) -> Parsed<Operand> {
        Ok(self.read(term, Type::U1)?[0])
    }

    /// A constant that the instruction needs before it runs.
    pub fn immediate(&self, term: &Term, is_allowed: impl Fn(i64) -> bool) -> Parsed<i64> {
        match term.form {
            Form::Literal(Literal::Integer(value)) if is_allowed(value) => Ok(value),
            Form::Literal(_) => Err(self.error(term.text, "this constant is not allowed here")),
            _ => Err(self.error(term.text, "expected a constant")),
        }
    }

    pub fn list(&self, term: Arg<'a>, count: usize) -> Parsed<&'a [Term<'a>]> {
        match term.elements() {
            elements if elements.len() == count => Ok(elements),
            elements => {
                let message = format!("expected a list of {count}, found {}", elements.len());
                Err(self.error(term.text, message))
            }
        }
    }

    /// The elements of a vector, packed as in memory.
    pub fn read_vector(&mut self, term: Arg<'a>, ty: Ty, count: usize) -> Parsed<Operands> {
        let values: Parsed<Vec<_>> = match self.vector_register(term, ty, count) {
            Some(vector) => {
                (0..count).map(|i| Ok(operands_of(&vector.element(i).words()))).collect()
            }
            None => self.list(term, count)?.iter().map(|term| self.read_low(term, ty)).collect(),
        };
        Ok(self.pack(&values?, ty.bits()))
    }

    fn vector_register(&mut self, term: Arg<'a>, ty: Ty, count: usize) -> Option<Register> {
        self.as_register(term).filter(|found| (found.vector, found.bits) == (count, ty.bits()))
    }

    pub fn destination(&mut self, term: &Term<'a>, ty: impl Into<Ty>) -> Parsed<Regs> {
        let ty = ty.into();
        if matches!(term.form, Form::Sink) {
            return Ok(self.ir.new_regs(ty.words()));
        }
        let register = self.register(term)?;
        self.check_width(term, register, ty.bits())?;
        Ok(register.words())
    }

    /// The words of a list of `count` registers of one type.
    pub fn destinations(&mut self, term: Arg<'a>, ty: Type, count: usize) -> Parsed<Regs> {
        let mut regs = Regs::new();
        for term in self.list(term, count)? {
            regs.extend(self.destination(term, ty)?);
        }
        Ok(regs)
    }

    pub fn write(&mut self, term: &Term<'a>, ty: impl Into<Ty>, value: &[Operand]) -> Lowered {
        let regs = self.destination(term, ty)?;
        self.ir.assign(&regs, value);
        Ok(())
    }

    /// Writes several results at once, though one may be the guard or another's source.
    pub fn assign_together(&mut self, regs: &[warpsift_ir::Reg], values: &[Operand]) {
        let copy = |lowering: &mut Self, word| lowering.ir.compute(Arith::Move, &[word])[0];
        let guard = self.ir.guard;
        if let Some(mut guard) = guard.filter(|guard| regs.contains(&guard.predicate))
            && let Operand::Reg(saved) = copy(self, guard.predicate.into())
        {
            guard.predicate = saved;
            self.ir.guard = Some(guard);
        }
        let is_written = |word| matches!(word, Operand::Reg(reg) if regs.contains(&reg));
        let save = |&word| if is_written(word) { copy(self, word) } else { word };
        let values: Operands = values.iter().map(save).collect();
        self.ir.assign(regs, &values);
    }

    pub fn write_result(
        &mut self,
        term: Arg<'a>,
        ty: impl Into<Ty>,
        op: Arith,
        inputs: &[&[Operand]],
    ) -> Lowered {
        let outputs = self.destination(term, ty)?;
        self.compute_into(outputs, op, inputs);
        Ok(())
    }

    /// Has `produce` fill words with a packed vector, and hands its elements to their registers.
    /// These may be wider than the type, as loads and conversions allow.
    pub fn write_vector(
        &mut self,
        term: Arg<'a>,
        ty: Ty,
        count: usize,
        produce: impl FnOnce(&mut Self, Regs),
    ) -> Lowered {
        let element = if ty.element.is_signed() { ty.element } else { unsigned(ty.bits()) };
        let targets = self.vector_targets(term, ty, count)?;
        let is_whole = |(regs, bits): &(Regs, u32)| {
            let needs_sign = element.is_signed() && *bits != ty.bits();
            regs.len() == ty.words() && !needs_sign && (count == 1 || ty.bits() >= 32)
        };
        if targets.iter().all(is_whole) {
            produce(self, targets.into_iter().flat_map(|(regs, _)| regs).collect());
            return Ok(());
        }
        let packed = self.ir.new_regs((ty.bytes() * count).div_ceil(4));
        let words = operands_of(&packed);
        produce(self, packed);
        for (index, (regs, bits)) in targets.into_iter().enumerate() {
            let value = self.unpack(&words, index, element, bits);
            self.ir.assign(&regs, &value);
        }
        Ok(())
    }

    /// The words and the width of each element's register.
    fn vector_targets(&mut self, term: Arg<'a>, ty: Ty, count: usize) -> Parsed<Vec<(Regs, u32)>> {
        if let Some(vector) = self.vector_register(term, ty, count) {
            return Ok((0..count).map(|i| (vector.element(i).words(), vector.bits)).collect());
        }
        let terms = self.list(term, count)?;
        let target = |term| {
            let bits = self.as_register(term).map_or(0, |found| found.bits).max(ty.bits());
            Ok((self.destination(term, unsigned(bits))?, bits))
        };
        terms.iter().map(target).collect()
    }

    /// `mov`, which also packs and unpacks.
    pub fn mov(&mut self) -> Lowered {
        let count = self.qualifiers.vector();
        let ty = self.qualifiers.ty(&[PREDICATE, BITS, INTEGERS, FLOATS, HALVES, &["b128"]])?;
        let [d, a] = self.operands()?;
        let parts = |term: &Term| match term.elements().len() {
            parts @ (2 | 4) if count == 1 && ty.bits() >= 8 * parts as u32 => {
                (Ty::from(unsigned(ty.bits() / parts as u32)), parts)
            }
            _ => (ty, count),
        };
        let value = match parts(a) {
            (_, 1) => self.read(a, ty)?,
            (part, parts) => self.read_vector(a, part, parts)?,
        };
        match parts(d) {
            (_, 1) => self.write(d, ty, &value),
            (part, parts) => {
                self.write_vector(d, part, parts, |this, regs| this.assign_together(&regs, &value))
            }
        }
    }
}
