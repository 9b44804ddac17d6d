//! Addresses, and conversions between address spaces.
//!
//! Where a module can tell the CTAs of a cluster apart, every shared address holds its CTA's
//! rank (C4). Elsewhere shared addresses stay constant.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::address::*;
use warpsift_ir::{Address, Comparison, Op, Operand, Operands, Space, Special, Type, VariableId};

use super::operands::Arg;
use super::scopes::Symbol;
use super::values::{ZERO, operands_of};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::Form;
use crate::ptx::types::{Literal, unsigned};

pub const SHARED_SPACES: &[(&str, Space)] = &[
    ("shared", Space::Shared),
    ("shared::cta", Space::Shared),
    ("shared::cluster", Space::Cluster),
];

pub const WRITABLE_SPACES: &[(&str, Space)] =
    &[("global", Space::Global), SHARED_SPACES[0], SHARED_SPACES[1], SHARED_SPACES[2]];

const OTHER_SPACES: &[(&str, Space)] = &[
    ("const", Space::Global),
    ("local", Space::Local),
    ("param", Space::Param),
    ("param::entry", Space::Param),
    ("param::func", Space::Param),
];

const ADDRESS_TYPES: &[&str] = &["u32", "u64"];

/// The high word of a space's generic addresses, unless they are global ones.
fn window(space: Space) -> Option<u32> {
    match space {
        Space::Shared | Space::Cluster => Some(SHARED_WINDOW),
        Space::Local => Some(LOCAL_WINDOW),
        Space::Param => Some(PARAM_WINDOW),
        Space::Global | Space::Generic | Space::Tensor => None,
    }
}

impl<'a> Lowering<'a, '_> {
    pub fn space_among(&mut self, spaces: &[(&'static str, Space)]) -> Space {
        self.qualifiers.choose(spaces).unwrap_or(Space::Generic)
    }

    pub fn any_space(&mut self) -> Space {
        match self.qualifiers.choose(WRITABLE_SPACES) {
            Some(space) => space,
            None => self.space_among(OTHER_SPACES),
        }
    }

    fn named_space(&mut self) -> Parsed<Space> {
        match self.qualifiers.choose(OTHER_SPACES) {
            Some(Space::Param) if self.has_parameter_in_memory => Ok(Space::Local),
            Some(space) => Ok(space),
            None => self.qualifiers.one_of(WRITABLE_SPACES),
        }
    }

    pub fn with_own_rank(&mut self, offset: Operand) -> Operand {
        if !self.module.addresses_hold_rank {
            return offset;
        }
        let rank = self.ir.special(Special::ClusterRank);
        self.with_rank(offset, rank)
    }

    fn with_rank(&mut self, offset: Operand, rank: Operand) -> Operand {
        let shifted = self.ir.word(ShiftLeft, rank, RANK_SHIFT);
        self.ir.word(Or, offset, shifted)
    }

    /// A symbol's space, and its address there.
    pub fn address_of_symbol(
        &mut self,
        name: &str,
        symbol: Symbol,
    ) -> Parsed<(Space, [Operand; 2])> {
        Ok(match symbol {
            Symbol::KernelParameter { offset } => (Space::Param, [offset.into(), ZERO]),
            Symbol::Function(id) => (Space::Generic, [id.0.into(), FUNCTION_WINDOW.into()]),
            Symbol::Variable(id) => match (self.space_of(id), self.ir.address_of(id)) {
                (Space::Global, words) => (Space::Global, words),
                (Space::Shared, [low, _]) => (Space::Shared, [self.with_own_rank(low), ZERO]),
                (space, [low, _]) => (space, [low, ZERO]),
            },
            _ => return Err(self.error(name, format!("`{name}` has no address"))),
        })
    }

    /// `[base + offset]`
    pub fn address(&mut self, term: Arg<'a>, space: Space) -> Parsed<Address> {
        match &term.form {
            Form::Address(inside) if inside.len() == 1 => self.bare_address(&inside[0], space),
            _ => Err(self.error(term.text, "expected an address, such as `[%rd1 + 4]`")),
        }
    }

    /// An address that can only be shared. Libraries give one of 32 bits and name no space.
    pub fn shared_address(&mut self, term: Arg<'a>, space: Space) -> Parsed<Address> {
        let base = term.base().and_then(|name| self.find(name));
        let is_narrow = matches!(base, Some(Symbol::Register(register)) if register.bits == 32);
        self.address(
            term,
            if is_narrow && space == Space::Generic { Space::Cluster } else { space },
        )
    }

    pub fn bare_address(&mut self, term: Arg<'a>, space: Space) -> Parsed<Address> {
        let (space, mut words, offset) = match term.form {
            Form::Literal(Literal::Integer(value)) => {
                (space, Operand::wide(value as u64)[..].into(), 0)
            }
            Form::Name(name, offset) => {
                let (space, words) = self.base_address(name, space)?;
                (space, words, offset)
            }
            _ => return Err(self.error(term.text, "expected a register or a variable")),
        };
        let near = i32::try_from(offset).unwrap_or(0);
        let ty = unsigned(32 * words.len() as u32);
        words = self.plus(words, ty, offset - i64::from(near));
        Ok(Address::new(space, &words, near))
    }

    /// A variable that is named in a generic access needs no conversion: its space is known.
    fn base_address(&mut self, name: &'a str, space: Space) -> Parsed<(Space, Operands)> {
        let symbol = self.resolve(name)?;
        if let Symbol::Register(register) = symbol {
            let is_wide_enough =
                register.bits == 64 || register.bits == 32 && window(space).is_some();
            if !is_wide_enough || register.vector > 1 {
                return Err(
                    self.error(name, format!("`{name}` cannot hold an address of this space"))
                );
            }
            let is_local = space == Space::Param && self.has_parameter_in_memory;
            return Ok((
                if is_local { Space::Local } else { space },
                operands_of(&register.words()),
            ));
        }
        let (own, words) = self.address_of_symbol(name, symbol)?;
        match (space, own) {
            (Space::Generic, _)
            | (Space::Cluster, Space::Shared)
            | (Space::Param, Space::Local) => {}
            _ if space == own => {}
            _ => return Err(self.error(name, format!("`{name}` lies in another address space"))),
        }
        Ok((own, words[..].into()))
    }

    /// A rule that `bits` be a multiple of so many bytes.
    pub fn require_aligned(&mut self, bits: Operand, bytes: u32, rule: &'static str) {
        let excess = self.ir.word(And, bits, bytes - 1);
        let condition = self.test_word(Comparison::EQ, excess, 0);
        self.ir.emit(Op::Require { condition, rule, is_of_alignment: true });
    }

    /// An address that lies a word's worth of bytes further on.
    pub fn advanced(&mut self, address: Address, bytes: Operand) -> Address {
        let words = match window(address.space) {
            Some(_) => self.integer(Add, Type::U32, &[&[address.low, bytes]]),
            None => self.integer(Add, Type::U64, &[&[address.low, address.high, bytes, ZERO]]),
        };
        Address::new(address.space, &words, address.offset)
    }

    pub fn cvta(&mut self) -> Lowered {
        let is_from_generic = self.qualifiers.take("to");
        let space = self.named_space()?;
        let ty = self.qualifiers.ty(&[&["u64"]])?;
        let [d, a] = self.operands()?;
        let mut words = self.read(a, ty)?;
        if let Some(window) = window(space) {
            // Adding keeps an address that lies just below its space's start.
            words[1] = self.ir.word(if is_from_generic { Sub } else { Add }, words[1], window);
        }
        if space == Space::Shared && !is_from_generic {
            words[0] = self.with_own_rank(words[0]);
        }
        self.write(d, ty, &words)
    }

    pub fn isspacep(&mut self) -> Lowered {
        if self.qualifiers.take("const") {
            return self.is_in_constant_memory();
        }
        let space = self.named_space()?;
        let [p, a] = self.operands()?;
        let words = self.read(a, Type::U64)?;
        let mut is_inside = match window(space) {
            Some(window) => self.test_word(Comparison::EQ, words[1], window),
            None => self.test_word(Comparison::LT, words[1], FUNCTION_WINDOW),
        };
        if space == Space::Shared && self.module.addresses_hold_rank {
            let rank = self.ir.word(ShiftRight, words[0], RANK_SHIFT);
            let own = self.ir.special(Special::ClusterRank);
            let is_own = self.test_word(Comparison::EQ, rank, own);
            is_inside = self.ir.word(And, is_inside, is_own);
        }
        self.write(p, Type::U1, &[is_inside])
    }

    /// Constant memory has no window of its own, so each of its variables is tried.
    fn is_in_constant_memory(&mut self) -> Lowered {
        let [p, a] = self.operands()?;
        let (address, mut is_inside) = (self.read(a, Type::U64)?, ZERO);
        let variables = (0..).map(VariableId).zip(&self.module.variables);
        let constants = variables.filter(|(_, it)| it.is_constant);
        for (id, bytes) in Vec::from_iter(constants.map(|(id, it)| (id, it.bytes.unwrap_or(0)))) {
            let start = self.ir.address_of(id);
            let offset = self.integer(Sub, Type::U64, &[&address, &start]);
            let is_here =
                self.test(Comparison::LT, Type::U64, &offset, &Operand::wide(bytes as u64));
            is_inside = self.ir.word(Or, is_inside, is_here);
        }
        self.write(p, Type::U1, &[is_inside])
    }

    pub fn mapa(&mut self) -> Lowered {
        self.qualifiers.take("shared::cluster");
        let ty = self.qualifiers.ty(&[ADDRESS_TYPES])?;
        let [d, a, rank] = self.operands()?;
        let (mut words, rank) = (self.read(a, ty)?, self.word(rank)?);
        let offset = self.ir.word(And, words[0], SHARED_OFFSET_MASK);
        words[0] = self.with_rank(offset, rank);
        self.write(d, ty, &words)
    }

    pub fn getctarank(&mut self) -> Lowered {
        self.qualifiers.take("shared::cluster");
        let ty = self.qualifiers.ty(&[ADDRESS_TYPES])?;
        let [d, a] = self.operands()?;
        let low = self.read(a, ty)?[0];
        let rank = self.ir.word(ShiftRight, low, RANK_SHIFT);
        self.write(d, Type::U32, &[rank])
    }
}
