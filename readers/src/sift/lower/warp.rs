//! What the lanes of a warp do together: shuffles, votes and matrix instructions.

use warpsift_ir::address::SHARED_OFFSET_MASK;
use warpsift_ir::{
    AtomicOp, Collective, CollectiveOp, Comparison, IntegerOp, Layout, MatrixInput, MatrixProduct,
    MatrixRows, Op, Operand, Operands, Regs, Space, Special, Type,
};

use super::Lowering;
use super::arguments::{Arguments, BuiltIn};
use super::place::Place;
use super::types::type_name;
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::{Binary, ExprKind};

pub const BUILT_INS: &[BuiltIn] = &[
    ("shuffle", |this, arguments| this.shuffle(None, arguments)),
    ("shuffle_xor", |this, arguments| this.shuffle(Some(IntegerOp::Xor), arguments)),
    ("shuffle_up", |this, arguments| this.shuffle(Some(IntegerOp::Sub), arguments)),
    ("shuffle_down", |this, arguments| this.shuffle(Some(IntegerOp::Add), arguments)),
    ("send", |this, arguments| this.send(arguments)),
    ("ballot", |this, arguments| this.ballot(arguments, false)),
    ("any", |this, arguments| this.vote(arguments, false)),
    ("all", |this, arguments| this.vote(arguments, true)),
    ("match", |this, arguments| this.matching(arguments)),
    ("warp_sum", |this, arguments| this.reduce(AtomicOp::Add, arguments)),
    ("warp_min", |this, arguments| this.reduce(AtomicOp::Min, arguments)),
    ("warp_max", |this, arguments| this.reduce(AtomicOp::Max, arguments)),
    ("elect", |this, arguments| this.elect(arguments)),
    ("active_mask", |this, _| {
        let ty = this.mask_type();
        let word = |word| this.builder.special(Special::ActiveMask(word as u8));
        Ok(Scalar { ty, words: (0..ty.words()).map(word).collect() }.into())
    }),
    ("mma", |this, arguments| this.dot_product(arguments)),
    ("mma_async", |this, arguments| this.asynchronous_product(arguments)),
    ("load_matrix", |this, arguments| {
        let (rows, output) = (this.matrix_rows(arguments)?, this.builder.new_reg());
        this.emit(arguments.span, Op::LoadMatrices { rows, outputs: [output][..].into() });
        Ok(Scalar::word(Type::U32, output).into())
    }),
    ("store_matrix", |this, arguments| {
        let row = this.next_tile(arguments)?;
        let inputs = [this.next_word(arguments, "two 16-bit elements in a word")?][..].into();
        let rows = this.rows_at(&row, arguments)?;
        this.perform(arguments, Op::StoreMatrices { rows, inputs })
    }),
];

/// An asynchronous product takes this many rows of A over four warps, and these bytes of each row.
const PRODUCT_ROWS: usize = 64;
const PRODUCT_ROW_BYTES: usize = 32;

impl<'a> Lowering<'a> {
    fn mask_type(&self) -> Type {
        if self.target.warp_width > 32 { Type::U64 } else { Type::U32 }
    }

    /// The lanes to wait for. In lockstep there is no waiting: those that are here take part.
    pub(super) fn members(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Operands> {
        let ty = self.mask_type();
        match arguments.named("mask") {
            Some(mask) if matches!(mask.kind, ExprKind::Name("active")) => Ok(Operands::new()),
            Some(mask) => self.eval_as(mask, ty),
            None if self.target.lockstep => Ok(Operands::new()),
            None => Ok(Scalar::constant(ty, (1 << self.target.warp_width) - 1).words),
        }
    }

    fn collective(
        &mut self,
        op: CollectiveOp,
        members: &Operands,
        inputs: &[Operand],
        arguments: &Arguments,
    ) -> Regs {
        let gives_mask = matches!(op, CollectiveOp::Ballot | CollectiveOp::Match);
        let outputs = self.builder.new_regs(if gives_mask { self.mask_type().words() } else { 1 });
        let (members, inputs) = (members.clone(), inputs.into());
        let collective = Collective { op, members, inputs, outputs: outputs.clone() };
        self.emit(arguments.span, Op::Collective(Box::new(collective)));
        outputs
    }

    /// A lane past either end of the warp keeps its own value, as in CUDA.
    fn shuffle(
        &mut self,
        step: Option<IntegerOp>,
        arguments: &mut Arguments<'a>,
    ) -> Parsed<Value<'a>> {
        let Scalar { ty, words } = self.next_scalar(arguments, "a value")?;
        let (amount, width) = (self.next_word(arguments, "a lane")?, self.target.warp_width);
        let source = match step {
            None => self.builder.word(IntegerOp::And, amount, width - 1),
            Some(step) => {
                let lane = self.builder.special(Special::Lane);
                let other = self.builder.word(step, lane, amount);
                let exists =
                    self.builder.compare(Comparison::LT, Type::U32, &[other, width.into()]);
                self.builder.select(exists, &[other], &[lane])[0]
            }
        };
        let members = self.members(arguments)?;
        let gather = |word| {
            let inputs = [word, source, Operand::Undefined];
            self.collective(CollectiveOp::Gather, &members, &inputs, arguments)[0].into()
        };
        Ok(Scalar { ty, words: words.into_iter().map(gather).collect() }.into())
    }

    fn send(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let Scalar { ty, words } = self.next_scalar(arguments, "a value")?;
        let lane = self.next_word(arguments, "a lane")?;
        let lane = self.builder.word(IntegerOp::And, lane, self.target.warp_width - 1);
        let members = self.members(arguments)?;
        let scatter = |word| {
            self.collective(CollectiveOp::Scatter, &members, &[word, lane], arguments)[0].into()
        };
        Ok(Scalar { ty, words: words.into_iter().map(scatter).collect() }.into())
    }

    fn ballot(&mut self, arguments: &mut Arguments<'a>, negated: bool) -> Parsed<Value<'a>> {
        let condition = self.next(arguments, "a condition")?;
        let predicate = self.condition(condition)?;
        let predicate = if negated { self.negated(predicate) } else { predicate };
        let members = self.members(arguments)?;
        let mask = self.collective(CollectiveOp::Ballot, &members, &[predicate], arguments);
        Ok(Scalar::of_regs(self.mask_type(), &mask).into())
    }

    fn vote(&mut self, arguments: &mut Arguments<'a>, is_unanimous: bool) -> Parsed<Value<'a>> {
        let mask = self.ballot(arguments, is_unanimous)?;
        let test = if is_unanimous { Comparison::EQ } else { Comparison::NE };
        self.operate(Binary::Compare(test), &mask, &Value::Int(0), arguments.span)
    }

    fn matching(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let value = self.next_scalar(arguments, "a value")?;
        if value.words.len() > 2 {
            return Err(self.error(arguments.span, "`match` compares 64 bits at most"));
        }
        let members = self.members(arguments)?;
        let mask = self.collective(CollectiveOp::Match, &members, &value.words, arguments);
        Ok(Scalar::of_regs(self.mask_type(), &mask).into())
    }

    fn reduce(&mut self, op: AtomicOp, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let (value, span) = self.next_value(arguments, "a value")?;
        let ty = match self.type_of(&value, span)? {
            ty if ty.bits() > 32 => return Err(self.mismatch(span, "32 bits at most", &value)),
            ty if ty.is_float() => Type::F32,
            Type::U32 => Type::U32,
            _ => Type::I32,
        };
        let (inputs, members) = (self.cast(&value, ty, span)?.words, self.members(arguments)?);
        let total = self.collective(CollectiveOp::Reduce(op, ty), &members, &inputs, arguments);
        Ok(Scalar::of_regs(ty, &total).into())
    }

    /// True in the lowest lane (W4).
    fn elect(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let (members, lane) = (self.members(arguments)?, self.builder.special(Special::Lane));
        let op = CollectiveOp::Reduce(AtomicOp::Min, Type::U32);
        let lowest = self.collective(op, &members, &[lane], arguments)[0];
        let is_lowest = self.builder.compare(Comparison::EQ, Type::U32, &[lane, lowest.into()]);
        Ok(Scalar::word(Type::U1, is_lowest).into())
    }

    pub(super) fn next_tile(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Place> {
        if self.target.warp_width != 32 {
            return Err(self.error(arguments.span, "this instruction needs warps of 32 lanes"));
        }
        self.next_place_in(arguments, ("this CTA's shared memory", &[Space::Shared]))
    }

    fn matrix_rows(&mut self, arguments: &mut Arguments<'a>) -> Parsed<MatrixRows> {
        let row = self.next_tile(arguments)?;
        self.rows_at(&row, arguments)
    }

    fn rows_at(&mut self, row: &Place, arguments: &mut Arguments<'a>) -> Parsed<MatrixRows> {
        Ok(MatrixRows {
            address: self.address(row),
            transposed: self.flag(arguments, "transposed")?,
        })
    }

    /// The smallest product that takes a value from every lane: one row by one column.
    fn dot_product(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let mut next = || {
            let expr = self.next(arguments, "two factors and an addend")?;
            self.eval_as(expr, Type::F32)
        };
        let (a, b, c) = (next()?, next()?, next()?);
        let (k, d) = (self.target.warp_width as usize, self.builder.new_regs(1));
        let spread = Layout { per_lane: 1, indices: (0..k as u16).collect() };
        let [a, b] = [a, b].map(|words| MatrixInput::Registers { words, layout: spread.clone() });
        let everywhere = Layout { per_lane: 1, indices: vec![0; k].into() };
        let product = MatrixProduct { c, ..product([1, 1, k], [a, b], Type::F32, &d, everywhere) };
        self.emit(arguments.span, Op::Matrix(Box::new(product)));
        Ok(Scalar::of_regs(Type::F32, &d).into())
    }

    /// `mma_async(accumulator, a, b)`, by four warps together (A7).
    fn asynchronous_product(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let accumulator = self.next(arguments, "an accumulator")?;
        let (a, b) = (self.next_tile(arguments)?, self.next_tile(arguments)?);
        let (ty, n) = (self.numbers_in(&a, arguments.span)?, b.bytes() / PRODUCT_ROW_BYTES);
        let has_shape = a.bytes() == PRODUCT_ROWS * PRODUCT_ROW_BYTES
            && b.bytes() % (8 * PRODUCT_ROW_BYTES) == 0
            && n <= 256;
        let has_type = ty.bits() == 8 || matches!(ty, Type::F16 | Type::Bf16 | Type::Tf32);
        if !has_shape || !has_type || a.element != b.element {
            return Err(self.error(arguments.span, "these tiles do not make a product").with_help(
                "for n columns of `f16`, declare `f16[2][64][8]` and `f16[2][n][8]`; n is 8, 16, … 256",
            ));
        }
        let sum = if ty.is_float() { Type::F32 } else { Type::I32 };
        let variable = self.variable(accumulator)?.unwrap_or(Value::Nothing);
        let reg = |item: &Value| match item {
            Value::Scalar(scalar) if scalar.ty == sum => scalar.regs().first().copied(),
            _ => None,
        };
        let d = match &variable {
            Value::List(items) if items.len() == n / 2 => items.iter().map(reg).collect(),
            _ => None,
        };
        let d: Regs = d.ok_or_else(|| {
            let wanted = format!("{}[{}]", type_name(sum), n / 2);
            self.error(
                &accumulator.span,
                format!("expected a variable declared `let acc: {wanted}`"),
            )
        })?;
        let inputs = [a, b].map(|tile| MatrixInput::Shared {
            descriptor: self.descriptor_words(&tile),
            k_major: true,
        });
        let shape = [PRODUCT_ROWS / 4, n, PRODUCT_ROW_BYTES / ty.bytes()];
        let product = product(shape, inputs, ty, &d, accumulator_layout(n));
        self.perform(arguments, Op::Matrix(Box::new(product)))
    }

    /// A tile with no swizzle: the first 16 bytes of every row, then the second 16.
    pub(super) fn descriptor_words(&mut self, tile: &Place) -> [Operand; 2] {
        let base = self.base_words(tile)[0];
        let address = self.builder.word(IntegerOp::Add, base, tile.offset as u32);
        let offset = self.builder.word(IntegerOp::And, address, SHARED_OFFSET_MASK);
        let start = self.builder.word(IntegerOp::ShiftRight, offset, 4);
        let rows = (tile.bytes() / PRODUCT_ROW_BYTES) as u32;
        let low = self.builder.word(IntegerOp::Or, start, rows << 16);
        [low, Operand::Constant(8)]
    }
}

/// Each lane holds two neighbours in rows `lane / 4` and eight below, for every eight columns.
fn accumulator_layout(n: usize) -> Layout {
    let index = |lane: usize, i: usize| {
        let (row, column) = (lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2);
        (row * n + column) as u16
    };
    let indices = (0..32).flat_map(|lane| (0..n / 2).map(move |i| index(lane, i))).collect();
    Layout { per_lane: n / 2, indices }
}

/// Adds to `d` in place.
fn product(
    [m, n, k]: [usize; 3],
    [a, b]: [MatrixInput; 2],
    ty: Type,
    d: &Regs,
    layout: Layout,
) -> MatrixProduct {
    let sum = if ty.is_float() { Type::F32 } else { Type::I32 };
    MatrixProduct {
        m,
        n,
        k,
        a,
        a_type: ty,
        b,
        b_type: ty,
        c: d.iter().map(|&reg| reg.into()).collect(),
        c_type: sum,
        c_layout: layout.clone(),
        accumulate: Operand::Constant(1),
        d: d.clone(),
        d_type: sum,
        d_layout: layout,
        negate_product: false,
        saturate: false,
        sparsity: None,
    }
}
