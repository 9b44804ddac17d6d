//! Tensor memory, whose cells hold `f32` here.

use smallvec::smallvec;
use warpsift_ir::{
    Access, CellShape, Comparison, CopiedRows, FactorKind, Guard, Half, IntegerOp, Op, Operand,
    Operands, Purpose, Spaces, Special, TensorCells, TensorCopy, TensorOp, TensorProduct, Type,
};

use super::Lowering;
use super::arguments::{Arguments, BuiltIn};
use super::place::Place;
use super::value::{Scalar, Value};
use crate::cursor::Parsed;

pub const BUILT_INS: &[BuiltIn] = &[
    ("tmem_alloc", |this, arguments| this.allocate_columns(arguments)),
    ("tmem_free", |this, arguments| {
        let address = this.next_word(arguments, ADDRESS)?;
        let columns = this.next_word(arguments, "a number of columns")?;
        let is_paired = this.flag(arguments, "pair")?;
        this.on_tensor_memory(arguments, TensorOp::Free { address, columns, is_paired })
    }),
    ("tmem_relinquish", |this, arguments| this.on_tensor_memory(arguments, TensorOp::Relinquish)),
    ("tmem_load", |this, arguments| {
        let (cells, output) = (this.next_cells(arguments)?, this.builder.new_reg());
        this.on_tensor_memory(arguments, TensorOp::Load { cells, outputs: smallvec![output] })?;
        Ok(Scalar::word(Type::F32, output).into())
    }),
    ("tmem_store", |this, arguments| {
        let (cells, value) =
            (this.next_cells(arguments)?, this.next(arguments, "a value to store")?);
        let inputs = this.eval_as(value, Type::F32)?;
        this.on_tensor_memory(arguments, TensorOp::Store { cells, inputs })
    }),
    ("tmem_wait", |this, arguments| {
        let for_stores = this.choice(arguments, &[("loads", false), ("stores", true)])?;
        let for_stores = for_stores
            .ok_or_else(|| this.error(arguments.span, "this needs `loads` or `stores`"))?;
        this.on_tensor_memory(arguments, TensorOp::Wait { for_stores })
    }),
    ("tmem_copy", |this, arguments| this.copy_to_columns(arguments)),
    ("tmem_mma", |this, arguments| this.multiply_into_columns(arguments)),
    ("tmem_commit", |this, arguments| {
        let barrier = this.next_barrier(arguments, true)?;
        let multicast = this.named_word(arguments, "multicast")?;
        this.on_tensor_memory(arguments, TensorOp::Commit { barrier, multicast })
    }),
];

const ADDRESS: &str = "an address of tensor memory";
const LANES: usize = 128;
/// In the high word of a descriptor of shared memory.
const DESCRIPTOR_VERSION: u32 = 1 << 14;

impl<'a> Lowering<'a> {
    pub(super) fn on_tensor_memory(
        &mut self,
        arguments: &Arguments,
        op: TensorOp,
    ) -> Parsed<Value<'a>> {
        if self.target.warp_width != 32 {
            return Err(self.error(arguments.span, "this instruction needs warps of 32 lanes"));
        }
        self.perform(arguments, Op::Tensor(Box::new(op)))
    }

    fn next_cells(&mut self, arguments: &mut Arguments<'a>) -> Parsed<TensorCells> {
        Ok(TensorCells {
            address: self.next_word(arguments, ADDRESS)?,
            shape: CellShape::Lanes32,
            packs: false,
        })
    }

    /// The warp stores the address as one, so its lanes wait for the store. That orders no
    /// other memory (T7).
    fn allocate_columns(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let slot = self.next_tile(arguments)?;
        self.check_size(&slot, &[4], arguments)?;
        let (columns, address) =
            (self.next_word(arguments, "a number of columns")?, self.builder.new_reg());
        let is_paired = self.flag(arguments, "pair")?;
        self.on_tensor_memory(arguments, TensorOp::Allocate { columns, address, is_paired })?;

        let access =
            Access { purpose: Purpose::AllocationSlot, ..Access::plain(self.address(&slot), 4) };
        let lane = self.builder.special(Special::Lane);
        if let Operand::Reg(predicate) =
            self.builder.compare(Comparison::EQ, Type::U32, &[lane, 0.into()])
        {
            self.builder.guard = Some(Guard { predicate, negated: false });
        }
        self.emit(arguments.span, Op::Store { access, inputs: smallvec![address.into()] });
        self.builder.guard = None;
        let mut barrier = self.barrier_of_kind("warp", Half::Both, arguments)?;
        barrier.fences = Spaces::NONE;
        self.perform(arguments, Op::Barrier(Box::new(barrier)))
    }

    fn tensor_descriptor(&mut self, tile: &Place) -> [Operand; 2] {
        let [low, high] = self.descriptor_words(tile);
        [low, self.builder.word(IntegerOp::Or, high, DESCRIPTOR_VERSION)]
    }

    /// Sixteen bytes for each lane, which fill four columns.
    fn copy_to_columns(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let (address, tile) = (self.next_word(arguments, ADDRESS)?, self.next_tile(arguments)?);
        let is_paired = self.flag(arguments, "pair")?;
        self.check_size(&tile, &[16 * LANES], arguments)?;
        let (descriptor, rows) =
            (self.tensor_descriptor(&tile), CopiedRows::ByQuarter([0, 1, 2, 3]));
        self.on_tensor_memory(
            arguments,
            TensorOp::Copy(TensorCopy {
                address,
                descriptor,
                rows,
                row_bytes: 16,
                element_bits: 8,
                is_paired,
            }),
        )
    }

    /// `tmem_mma(d, a, b)`. Each CTA of a pair has its own `a` and half of `b`.
    fn multiply_into_columns(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let d = self.next_word(arguments, ADDRESS)?;
        let (a, b) = (self.next_tile(arguments)?, self.next_tile(arguments)?);
        let is_paired = self.flag(arguments, "pair")?;
        let ctas = 1 + usize::from(is_paired);
        let (m, n) = (ctas * LANES, ctas * b.bytes() / 32);
        let types = [self.numbers_in(&a, arguments.span)?, self.numbers_in(&b, arguments.span)?];
        if types != [Type::F16; 2] || a.bytes() != 32 * LANES || b.bytes() % 256 != 0 || n > 256 {
            return Err(self.error(arguments.span, "these tiles do not make a product").with_help(
                "for n columns, declare `f16[2][128][8]` and `f16[2][n][8]`; n is 8, 16, … 256",
            ));
        }
        let accumulate = arguments.named("accumulate").map(|it| self.condition(it)).transpose()?;
        let sums_are_f32 = 1 << 4;
        let product = TensorProduct {
            kind: FactorKind::Halves,
            is_paired,
            is_weight_stationary: false,
            d,
            a: self.tensor_descriptor(&a)[..].into(),
            b: self.tensor_descriptor(&b),
            description: Operand::Constant(((m / 16) << 24 | (n / 8) << 17 | sums_are_f32) as u32),
            metadata: None,
            scales: None,
            disabled_lanes: Operands::new(),
            zeroed_columns: Operands::new(),
            accumulate: accumulate.unwrap_or(Operand::Constant(0)),
            halvings: 0,
        };
        self.on_tensor_memory(arguments, TensorOp::Multiply(product))
    }
}
