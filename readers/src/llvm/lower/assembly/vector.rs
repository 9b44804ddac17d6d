//! Instructions that compute, with their modifiers. `operations` says what each computes.

mod operations;

use warpsift_ir::{Comparison, FloatOp, IntegerOp, Operand, Operands, Type};

use self::operations::{Signature, type_named};
use super::Assembly;
use super::statement::Statement;
use crate::cursor::Parsed;
use crate::llvm::counting::Event;
use crate::llvm::lower::{Value, ZERO};
use crate::llvm::types::Ty;

/// The kinds of DPP control that take a count, each with its first code.
const DPP_ROWS: [(&str, u32); 6] = [
    ("row_shl", 0x100),
    ("row_shr", 0x110),
    ("row_ror", 0x120),
    ("row_share", 0x150),
    ("row_newbcast", 0x150),
    ("row_xmask", 0x160),
];
const DPP_FIXED: [(&str, u32); 6] = [
    ("wave_shl", 0x130),
    ("wave_rol", 0x134),
    ("wave_shr", 0x138),
    ("wave_ror", 0x13c),
    ("row_mirror", 0x140),
    ("row_half_mirror", 0x141),
];

impl Assembly<'_, '_, '_> {
    /// False if the instruction is not modelled.
    pub(super) fn arithmetic(&mut self, statement: &mut Statement) -> Parsed<bool> {
        let Some((unit, name)) = statement.mnemonic.split_once('_') else { return Ok(false) };
        if statement.operands.is_empty() {
            return Ok(false);
        }
        let destination = statement.operands.remove(0);
        let words = if name.starts_with("mfma_") || name.starts_with("wmma_") {
            self.product(name, destination, statement)?
        } else if let Some(test) = name.strip_prefix("cmp").filter(|_| unit == "v") {
            return self.compare(test, destination, statement);
        } else if let Some(name) = name.strip_prefix("pk_") {
            self.packed(name, destination, statement)?
        } else {
            self.plain(name, destination, statement)?
        };
        let Some(words) = words else { return Ok(false) };
        let write = if unit == "s" { Self::write_scalar } else { Self::write };
        write(self, destination, &words).map(|()| true)
    }

    /// Reads an operand that the instruction needs at once.
    fn source(&mut self, text: &str, count: usize) -> Parsed<Operands> {
        let words = self.read(text, count)?;
        for word in &words {
            if let Operand::Reg(reg) = *word {
                self.this.record(Event::Uses(reg));
            }
        }
        Ok(words)
    }

    /// A source without its sign modifiers, and whether it had `abs` and `neg`.
    fn signed_source(&mut self, text: &str, ty: Type) -> Parsed<(Operands, [bool; 2])> {
        if let Some(number) = text.parse().ok().filter(|_| text.contains('.')) {
            let ty = if ty.is_float() { ty } else { Type::F32 };
            return Ok((self.this.number(ty, number), [false; 2]));
        }
        let within = |text, name| str::strip_prefix(text, name)?.strip_suffix(')');
        let negated = text.strip_prefix('-').filter(|_| self.immediate(text).is_none());
        let negated = negated.or(within(text, "neg("));
        let text = negated.unwrap_or(text);
        let bars = text.strip_prefix('|').and_then(|it| it.strip_suffix('|'));
        let absolute = bars.or(within(text, "abs("));
        let words = self.source(absolute.unwrap_or(text), ty.words())?;
        Ok((words, [absolute.is_some(), negated.is_some()]))
    }

    fn with_sign(&mut self, mut words: Operands, ty: Type, [abs, neg]: [bool; 2]) -> Operands {
        let (top, sign) = (words.len() - 1, 1 << ((ty.bits() - 1) % 32));
        words[top] = self.this.word(IntegerOp::And, words[top], if abs { !sign } else { u32::MAX });
        words[top] = self.this.word(IntegerOp::Xor, words[top], if neg { sign } else { 0 });
        words
    }

    /// The part of a register that an SDWA selector names.
    fn selected(&mut self, words: &[Operand], selector: Option<&str>, ty: Type) -> Operands {
        let part = selector.and_then(|it| it.split_once('_'));
        let (start, bits) = match part.map(|(unit, index)| (unit, index.parse::<u8>())) {
            Some(("BYTE", Ok(index))) => (8 * usize::from(index), 8),
            Some(("WORD", Ok(index))) => (16 * usize::from(index), 16),
            _ => (0, ty.bits() as usize),
        };
        self.this.cut(words, start, bits)
    }

    fn plain(
        &mut self,
        name: &str,
        destination: &str,
        statement: &mut Statement,
    ) -> Parsed<Option<Operands>> {
        let Some(signature) = Signature::of(name) else { return Ok(None) };
        let mut texts = statement.operands.clone();
        if signature.accumulates {
            texts.push(destination);
        }
        if name.starts_with("cndmask") && texts.len() == 2 {
            texts.push("vcc");
        }
        let halves = statement.choices("op_sel", false);
        let (mut sources, mut is_written) = (Vec::new(), None);
        for (index, text) in texts.into_iter().enumerate().take(4) {
            let ty = signature.source(index);
            if halves[index] && ty.bits() != 16 {
                return Ok(None);
            }
            let (mut words, signs) = self.signed_source(text, ty)?;
            if index == 0
                && let Some(control) = self.dpp_control(statement)
            {
                let (moved, is_valid) = self.dpp(&words, control, statement)?;
                (words, is_written) = (moved, Some(is_valid));
            }
            let selector = statement.take(&format!("src{index}_sel"));
            let selector = selector.or(halves[index].then_some("WORD_1"));
            let words = self.selected(&words, selector, ty);
            sources.push(self.with_sign(words, ty, signs));
        }
        let old = self.old(destination, signature.result.words());
        let Some(mut words) = self.evaluate(&signature, &sources)? else { return Ok(None) };
        if signature.result.is_float() && statement.has("clamp") {
            let [zero, one] = [0.0, 1.0].map(|it| self.this.number(signature.result, it));
            words = self.this.float(FloatOp::Max, signature.result, &[&words, &zero]);
            words = self.this.float(FloatOp::Min, signature.result, &[&words, &one]);
        }
        if signature.result.bits() == 16 {
            let order = match halves.get(sources.len()) {
                Some(true) => [0, 1, 4, 5],
                _ if signature.keeps_other_half => [4, 5, 2, 3],
                _ => [4, 5, 8, 8],
            };
            words = self.this.reorder_bytes(&[old[0], words[0]], order.into_iter());
        }
        // These two spell out what happens anyway.
        statement
            .modifiers
            .retain(|it| ![("dst_sel", "DWORD"), ("dst_unused", "UNUSED_PAD")].contains(it));
        Ok(Some(match is_written {
            Some(is_written) => self.this.builder.select(is_written, &words, &old),
            None => words,
        }))
    }

    /// An operation on both halves of its operands.
    fn packed(
        &mut self,
        name: &str,
        destination: &str,
        statement: &mut Statement,
    ) -> Parsed<Option<Operands>> {
        let Some(signature) = Signature::of(name).filter(|it| it.result.bits() <= 32) else {
            return Ok(None);
        };
        let (ty, bits) = (signature.result, signature.result.bits() as usize);
        let mut sources = Vec::new();
        for text in statement.operands.iter().chain(signature.accumulates.then_some(&destination)) {
            let is_number = text.contains('.');
            let words = if is_number {
                self.signed_source(text, ty)?.0
            } else {
                self.source(text, bits / 16)?
            };
            sources.push(words);
        }
        let mut results = Vec::new();
        for (selects, default, negates) in
            [("op_sel", false, "neg_lo"), ("op_sel_hi", true, "neg_hi")]
        {
            let choices = statement.choices(selects, default).into_iter();
            let choices = choices.zip(statement.choices(negates, false));
            let halves: Vec<_> = (sources.iter().zip(choices))
                .map(|(words, (is_high, negated))| {
                    let half = self.this.cut(words, bits * usize::from(is_high), bits);
                    self.with_sign(half, ty, [false, negated])
                })
                .collect();
            let Some(result) = self.evaluate(&signature, &halves)? else { return Ok(None) };
            results.push(result);
        }
        Ok(Some(self.this.join(&[(&results[0], bits), (&results[1], bits)])))
    }

    /// `test` is what follows `v_cmp`.
    fn compare(&mut self, test: &str, destination: &str, statement: &Statement) -> Parsed<bool> {
        let (&[form @ ("" | "x"), predicate, ty], Some([a, b])) =
            (&test.split('_').collect::<Vec<_>>()[..], operands_of_test(destination, statement))
        else {
            return Ok(false);
        };
        let (Some(test), Some(ty)) = (comparison(predicate), type_named(ty)) else {
            return Ok(false);
        };
        let mut words = Operands::new();
        for text in [a, b] {
            let (source, signs) = self.signed_source(text, ty)?;
            let source = self.selected(&source, None, ty);
            words.extend(self.with_sign(source, ty, signs));
        }
        let holds = self.this.builder.compare(test, ty, &words);
        let holds = self.this.choose(self.is_active, holds, ZERO);
        if form == "x" {
            self.is_active = holds;
        }
        if statement.operands.len() == 2 && !destination.starts_with("exec") {
            let mask = self.this.ballot(holds);
            self.write_scalar(destination, &mask)?;
        }
        Ok(true)
    }

    fn dpp_control(&self, statement: &mut Statement) -> Option<u32> {
        if let Some(lanes) = statement.take("quad_perm") {
            let lanes = lanes.trim_matches(['[', ']']).rsplit(',');
            return lanes
                .map(|it| self.immediate(it))
                .try_fold(0, |all, it| Some(all << 2 | it? & 3));
        }
        if let Some(last) = statement.take("row_bcast") {
            return Some(if last == "15" { 0x142 } else { 0x143 });
        }
        let counted = DPP_ROWS.iter().find_map(|&(name, code)| Some((statement.take(name)?, code)));
        match counted {
            Some((count, code)) => Some(code + (self.immediate(count)? & 15)),
            None => DPP_FIXED.iter().find(|(name, _)| statement.has(name)).map(|&(_, code)| code),
        }
    }

    /// Another lane's words, and whether this lane's result is written at all.
    fn dpp(
        &mut self,
        words: &[Operand],
        control: u32,
        statement: &mut Statement,
    ) -> Parsed<(Operands, Operand)> {
        let [rows, banks] = ["row_mask", "bank_mask"]
            .map(|name| statement.take(name).and_then(|it| self.immediate(it)).unwrap_or(15));
        // `bound_ctrl:0` is the older spelling of `bound_ctrl:1`.
        let gives_zero = statement.has("bound_ctrl");
        let mut moved = |word, control: u32| {
            let arguments = [ZERO, word, control.into(), rows.into(), banks.into(), ZERO];
            self.on_words("update.dpp", &arguments)
        };
        let words = words.iter().map(|&word| moved(word, control)).collect::<Parsed<_>>()?;
        const OWN_LANE: u32 = 0b11_10_01_00;
        Ok((words, moved(1.into(), if gives_zero { OWN_LANE } else { control })?))
    }

    /// An MFMA or a WMMA of floats, as the intrinsic of the same name.
    fn product(
        &mut self,
        name: &str,
        destination: &str,
        statement: &mut Statement,
    ) -> Parsed<Option<Operands>> {
        let &[a, b, c] = &statement.operands[..] else { return Ok(None) };
        let vector = |count| Ty::Vector(count, Ty::WORD.into());
        let mut arguments = Vec::new();
        for (text, like) in [(a, a), (b, b), (c, destination)] {
            let count = self.words_in(like);
            let words = if text.parse::<u32>().is_ok() {
                Operands::from_elem(self.read(text, 1)?[0], count)
            } else {
                self.read(text, count)?
            };
            arguments.push(Value::new(&vector(count), words));
        }
        for modifier in ["cbsz", "abid", "blgp"] {
            let value = statement.take(modifier).and_then(|it| self.immediate(it)).unwrap_or(0);
            arguments.push(Value::filled(&Ty::WORD, value.into()));
        }
        let counts_blocks =
            |part: &&str| part.strip_suffix('b').is_some_and(|it| it.parse::<u8>().is_ok());
        let parts: Vec<_> = name.split('_').filter(|part| !counts_blocks(part)).collect();
        let result = arguments[2].ty.clone();
        self.this.builtin(&format!("amdgcn.{}", parts.join(".")), arguments, &result).map(Some)
    }
}

/// From gfx10 `v_cmpx` has no destination.
fn operands_of_test<'t>(first: &'t str, statement: &Statement<'t>) -> Option<[&'t str; 2]> {
    match statement.operands[..] {
        [a, b] => Some([a, b]),
        [b] if statement.mnemonic.starts_with("v_cmpx") => Some([first, b]),
        _ => None,
    }
}

fn comparison(predicate: &str) -> Option<Comparison> {
    Some(match predicate {
        "lt" => Comparison::LT,
        "eq" => Comparison::EQ,
        "le" => Comparison::LE,
        "gt" => Comparison::GT,
        "ne" | "lg" => Comparison::NE,
        "ge" => Comparison::GE,
        "o" => Comparison::ORDERED,
        "u" => Comparison::UNORDERED,
        // The others are `n` and the test that they negate. A test is a set of outcomes.
        _ => {
            Comparison(comparison(predicate.strip_prefix('n').filter(|it| it.len() == 2)?)?.0 ^ 15)
        }
    })
}
