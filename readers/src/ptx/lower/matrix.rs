//! `ldmatrix`, `stmatrix`, `mma` and `wgmma`.

use warpsift_ir::*;

use super::addresses::SHARED_SPACES;
use super::float::ROUNDINGS;
use super::operands::Arg;
use super::values::{ONE, operands_of};
use super::warp::WHOLE_WARP;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::fragments::{FOUR_PRODUCTS, Fragment, Role, Shape, of_four_products};
use crate::ptx::syntax::Term;
use crate::ptx::types::TypeSet;

pub const FACTORS: TypeSet =
    &["f16", "bf16", "tf32", "f64", "e4m3", "e5m2", "u8", "s8", "u4", "s4", "b1"];
pub const ACCUMULATORS: TypeSet = &["f16", "f32", "f64", "s32"];
pub const MAJORS: &[(&str, bool)] = &[("row", true), ("col", false)];

pub const COUNTS: &[(&str, usize)] = &[("x1", 1), ("x2", 2), ("x4", 4)];
const NARROW: TypeSet = &["e4m3", "e5m2", "e3m2", "e2m3", "e2m1"];
/// Each of a warpgroup's four warps computes this many rows.
const ROWS_PER_WARP: usize = 16;

/// The types of `d`, `a`, `b` and `c`.
pub type ProductTypes = [Type; 4];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Summing {
    #[default]
    Plain,
    Saturating,
    /// Of single bits.
    Differences,
    /// Of doubles, other than to nearest.
    Rounded(Rounding),
}

fn go_together([d, a, b, c]: ProductTypes) -> bool {
    let accumulates = |sum| match a {
        Type::F16 | Type::E4m3 | Type::E5m2 | Type::E3m2 | Type::E2m3 | Type::E2m1 => {
            matches!(sum, Type::F16 | Type::F32)
        }
        Type::Bf16 | Type::Tf32 => sum == Type::F32,
        Type::F64 => sum == Type::F64,
        _ => sum == Type::I32,
    };
    let may_differ = a.bits() <= 8 && (a.bits(), a.is_float()) == (b.bits(), b.is_float());
    (a == b || may_differ) && accumulates(c) && accumulates(d)
}

impl<'a> Lowering<'a, '_> {
    /// How many matrices move, whether they are transposed, and their space.
    fn matrix_transfer(&mut self) -> Parsed<(usize, bool, Space)> {
        self.qualifiers.require(&["sync", "aligned", "m8n8", "b16"])?;
        let count = self.qualifiers.one_of(COUNTS)?;
        Ok((count, self.qualifiers.take("trans"), self.space_among(&SHARED_SPACES[..2])))
    }

    pub fn ldmatrix(&mut self) -> Lowered {
        if let Some(transposes) = self.qualifiers.choose(&[("m16n16", true), ("m8n16", false)]) {
            return self.load_byte_matrices(transposes);
        }
        let (count, transposed, space) = self.matrix_transfer()?;
        let [d, a] = self.operands()?;
        let rows = MatrixRows { address: self.address(a, space)?, transposed };
        let outputs = self.destinations(d, Type::U32, count)?;
        self.ir.emit(Op::LoadMatrices { rows, outputs });
        Ok(())
    }

    pub fn stmatrix(&mut self) -> Lowered {
        if self.qualifiers.take("m16n8") {
            return self.store_byte_matrices();
        }
        let (count, transposed, space) = self.matrix_transfer()?;
        let [a, b] = self.operands()?;
        let rows = MatrixRows { address: self.address(a, space)?, transposed };
        let inputs = self.read_all(self.list(b, count)?, Type::U32)?;
        self.ir.emit(Op::StoreMatrices { rows, inputs });
        Ok(())
    }

    pub fn shape(&mut self) -> Parsed<Shape> {
        let shape = self.qualifiers.parse(Shape::named);
        shape.ok_or_else(|| self.qualifiers.bad_combination().with_help("it needs a shape"))
    }

    /// The types of `d`, `a` and `b`, in that order.
    fn result_and_factors(&mut self, factors: TypeSet) -> Parsed<[Type; 3]> {
        let mut next = |allowed| self.qualifiers.ty(&[allowed]).map(|ty| ty.element);
        Ok([next(ACCUMULATORS)?, next(factors)?, next(factors)?])
    }

    /// Takes the qualifiers that go with a type of factor.
    pub fn summing(&mut self, types: ProductTypes) -> Parsed<Summing> {
        if !go_together(types) {
            return Err(self.qualifiers.bad_combination());
        }
        Ok(match types[1] {
            Type::U1 => {
                self.qualifiers.require(&["popc"])?;
                self.qualifiers.one_of(&[("and", Summing::Plain), ("xor", Summing::Differences)])?
            }
            Type::F64 => match self.qualifiers.choose(ROUNDINGS).unwrap_or_default() {
                Rounding::NearestEven => Summing::Plain,
                rounding => Summing::Rounded(rounding),
            },
            ty if !ty.is_float() && self.qualifiers.take("satfinite") => Summing::Saturating,
            _ => Summing::Plain,
        })
    }

    /// Bits that differ are counted as `a * !b + !a * b`.
    pub fn emit_product(&mut self, mut product: MatrixProduct, summing: Summing) {
        if let Summing::Rounded(rounding) = summing {
            return self.emit_rounded_product(&product, rounding);
        }
        product.saturate = summing == Summing::Saturating;
        if summing == Summing::Differences {
            let mut first =
                MatrixProduct { d: self.ir.new_regs(product.d.len()), ..product.clone() };
            for factor in [&mut first.b, &mut product.a] {
                if let MatrixInput::Registers { words, .. } = factor {
                    words
                        .iter_mut()
                        .for_each(|word| *word = self.ir.word(IntegerOp::Xor, *word, !0));
                }
            }
            product.c = operands_of(&first.d);
            self.ir.emit(Op::Matrix(Box::new(first)));
        }
        self.ir.emit(Op::Matrix(Box::new(product)));
    }

    /// A chain of `fma` for each sum. Four lanes hold a row of `a` or a column of `b` between them.
    fn emit_rounded_product(&mut self, product: &MatrixProduct, rounding: Rounding) {
        let (MatrixInput::Registers { words: a, .. }, MatrixInput::Registers { words: b, .. }) =
            (&product.a, &product.b)
        else {
            unreachable!("products of doubles have their factors in registers")
        };
        let lane = self.ir.special(Special::Lane);
        let (row, place) =
            (self.ir.word(IntegerOp::And, lane, !3), self.ir.word(IntegerOp::And, lane, 3));
        let columns = self.ir.word(IntegerOp::ShiftLeft, place, 3);
        let fma =
            Arith::Float(FloatOp::Fma, Type::F64, FloatMode { rounding, ..FloatMode::default() });
        let mut sums = Operands::new();
        for (index, addend) in product.c.chunks(2).enumerate() {
            let mut sum = Operands::from(addend);
            for k in 0..product.k {
                let left = (a, k / 4 * product.m / 8 + index / 2, row, k % 4);
                let right = (b, k / 4, columns, index % 2 * 4 + k % 4);
                let mut inputs = Operands::new();
                for (words, element, first, holder) in [left, right] {
                    let holder = self.ir.word(IntegerOp::Add, first, holder as u32);
                    inputs.extend(
                        words[2 * element..][..2]
                            .iter()
                            .map(|&word| self.gather(WHOLE_WARP, word, holder)),
                    );
                }
                inputs.extend(sum);
                sum = self.ir.compute(fma, &inputs);
            }
            sums.extend(sum);
        }
        self.ir.assign(&product.d, &sums);
    }

    pub fn read_fragment(&mut self, term: Arg<'a>, fragment: Fragment) -> Parsed<Operands> {
        let (ty, count) = fragment.registers();
        self.read_all(self.list(term, count)?, ty)
    }

    fn factor_in_registers(&mut self, term: Arg<'a>, fragment: Fragment) -> Parsed<MatrixInput> {
        let words = self.read_fragment(term, fragment)?;
        Ok(MatrixInput::Registers { words, layout: self.module.layouts.of(fragment) })
    }

    /// `d, a, b, c`, all in registers.
    pub fn register_product(
        &mut self,
        Shape { m, n, k }: Shape,
        fragments: [Fragment; 4],
    ) -> Parsed<MatrixProduct> {
        let [d, a, b, c] = self.operands()?;
        let [result, left, right, addend] = fragments;
        let (ty, count) = result.registers();
        Ok(MatrixProduct {
            m,
            n,
            k,
            a: self.factor_in_registers(a, left)?,
            a_type: left.ty,
            b: self.factor_in_registers(b, right)?,
            b_type: right.ty,
            c: self.read_fragment(c, addend)?,
            c_type: addend.ty,
            c_layout: self.module.layouts.of(addend),
            accumulate: ONE,
            d: self.destinations(d, ty, count)?,
            d_type: result.ty,
            d_layout: self.module.layouts.of(result),
            negate_product: false,
            saturate: false,
            sparsity: None,
        })
    }

    pub fn mma(&mut self) -> Lowered {
        let valid = self
            .qualifiers
            .choose(&[("sp", Nibbles::DISTINCT), ("sp::ordered_metadata", Nibbles::RISING)]);
        let is_sparse = valid.is_some();
        let (shape, scaled) = (self.shape()?, self.scaled_kind()?);
        self.qualifiers.require(&["sync", "aligned"])?;
        let majors = [self.qualifiers.one_of(MAJORS)?, self.qualifiers.one_of(MAJORS)?];
        let kind = scaled
            .map(|it| it.0)
            .or(self.qualifiers.choose(&[("kind::f8f6f4", FactorKind::Narrow)]));
        let [d, left, right] = self.result_and_factors(match kind {
            None => FACTORS,
            Some(FactorKind::Nibbles) => &["e2m1"],
            Some(_) => NARROW,
        })?;
        // In a byte, an `e2m1` lies where the top of an `e2m3` does.
        let is_in_bytes = |ty| ty == Type::E2m1 && kind == Some(FactorKind::Narrow);
        let [a, b] = [left, right].map(|ty| if is_in_bytes(ty) { Type::E2m3 } else { ty });
        let types = [
            d,
            a,
            b,
            self.qualifiers.ty(&[if scaled.is_some() { &["f32"] } else { ACCUMULATORS }])?.element,
        ];
        let summing = self.summing(types)?;
        let scaling = match scaled {
            Some((_, count)) if d == Type::F32 => {
                Some((count, self.qualifiers.one_of(&[("ue8m0", true), ("ue4m3", false)])?))
            }
            Some(_) => return Err(self.qualifiers.bad_combination()),
            None => None,
        };
        let terms = self
            .counted_operands(4 + 2 * usize::from(is_sparse) + 4 * usize::from(scaled.is_some()))?;
        self.terms = &terms[..4];

        let stored = Shape { k: shape.k >> usize::from(is_sparse), ..shape };
        let is_known = match (shape.m, shape.n, stored.k * a.bits().min(32) as usize) {
            _ if is_sparse && (matches!(a, Type::F64 | Type::U1) || shape.m != 16) => false,
            (16, 8, 512) => a == Type::F64,
            (16, 8, 256) => true,
            (16, 8, 128) => kind.is_none() && !(is_sparse && a.is_float() && a.bits() == 8),
            (8, 8, 128) => a == Type::F64 || !a.is_float(),
            _ => false,
        };
        let mut product = if (shape, a, is_sparse) == (Shape { m: 8, n: 8, k: 4 }, Type::F16, false)
        {
            self.four_products(types, majors)?
        } else if is_known && majors == [true, false] {
            let mut fragments = fragments_of(shape, types);
            fragments[1] = Fragment::new(Role::Left, a, stored);
            self.register_product(shape, fragments)?
        } else {
            return Err(self.qualifiers.bad_combination());
        };
        for (ty, factor) in [(left, &mut product.a), (right, &mut product.b)] {
            if let MatrixInput::Registers { words, .. } = factor
                && is_in_bytes(ty)
            {
                words
                    .iter_mut()
                    .for_each(|word| *word = self.ir.word(IntegerOp::And, *word, 0x3c3c_3c3c));
            }
        }
        if let Some(valid) = valid {
            product.sparsity = Some(self.sparsity(&terms[4..], a, stored.k, valid)?);
        }
        match scaling {
            Some(scaling) => {
                self.emit_scaled_product(product, &terms[terms.len() - 4..], scaling)?
            }
            None => self.emit_product(product, summing),
        }
        Ok(())
    }

    /// From the metadata and the selector, for rows that hold so many elements.
    fn sparsity(
        &mut self,
        terms: &'a [Term<'a>],
        ty: Type,
        stored: usize,
        valid: Nibbles,
    ) -> Parsed<Sparsity> {
        let choices =
            512 / (stored as i64 * i64::from(ty.bits())) / if ty.bits() > 8 { 1 } else { 2 };
        let selector = self.immediate(&terms[1], |it| (0..choices).contains(&it))? as u8;
        let valid = if ty == Type::Tf32 { Nibbles::OF_TF32 } else { valid };
        Ok(Sparsity {
            metadata: self.word(&terms[0])?,
            form: SparseForm::Compressed { selector, valid },
        })
    }

    fn four_products(&mut self, types: ProductTypes, majors: [bool; 2]) -> Parsed<MatrixProduct> {
        // This shape gives each lane as many registers; only the layouts differ.
        let alike = fragments_of(Shape { m: 16, n: 16, k: 8 }, types);
        let mut product = self.register_product(FOUR_PRODUCTS, alike)?;
        let factors = [(&mut product.a, Role::Left), (&mut product.b, Role::Right)];
        for ((factor, role), is_row_major) in factors.into_iter().zip(majors) {
            if let MatrixInput::Registers { layout, .. } = factor {
                *layout = of_four_products(role, Type::F16, is_row_major);
            }
        }
        product.c_layout = of_four_products(Role::Accumulator, product.c_type, true);
        product.d_layout = of_four_products(Role::Accumulator, product.d_type, true);
        Ok(product)
    }

    pub fn wgmma(&mut self) -> Lowered {
        self.qualifiers.require(&["sync", "aligned"])?;
        if self.group_operation(Queue::Matrix)? {
            return Ok(());
        }
        let op = match self.qualifiers.require_any(&["mma_async", "fence"])? {
            "fence" => self.operands::<0>().map(|_| Op::MatrixFence)?,
            _ => Op::Matrix(Box::new(self.warpgroup_product()?)),
        };
        self.ir.emit(op);
        Ok(())
    }

    fn warpgroup_product(&mut self) -> Parsed<MatrixProduct> {
        let (is_sparse, Shape { m, n, k }) = (self.qualifiers.take("sp"), self.shape()?);
        let stored = k >> usize::from(is_sparse);
        let [d_type, a_type, b_type] = self.result_and_factors(FACTORS)?;
        let types = [d_type, a_type, b_type, d_type];
        let summing = self.summing(types)?;
        let is_known = summing != Summing::Differences
            && !(is_sparse && (a_type == Type::U1 || k != 2 * stored))
            && m == 64
            && n.is_multiple_of(8)
            && (a_type.is_float() || n <= 32 || n.is_multiple_of(16))
            && (8..=256).contains(&n);
        if !is_known || stored * a_type.bits() as usize != 256 || matches!(a_type.bits(), 4 | 64) {
            return Err(self.qualifiers.bad_combination());
        }
        let [result, left, ..] = fragments_of(Shape { m: ROWS_PER_WARP, n, k: stored }, types);
        let skipped = 2 * usize::from(is_sparse);
        let ([d, a, b, _], _) = self.operands_and_optional(4 + skipped)?;
        let a_is_shared = a.elements().len() == 1;
        let [negates_a, negates_b, transposes_a, transposes_b] =
            self.warpgroup_flags(4 + skipped, a_type, a_is_shared)?;
        let (terms, accumulate) = (self.terms, &self.terms[3 + skipped]);
        let (ty, count) = result.registers();
        let (d, layout) = (self.destinations(d, ty, count)?, self.module.layouts.of(result));
        Ok(MatrixProduct {
            m: ROWS_PER_WARP,
            n,
            k,
            a: match a_is_shared {
                true => self.factor_in_memory(a, transposes_a)?,
                false => self.factor_in_registers(a, left)?,
            },
            a_type,
            b: self.factor_in_memory(b, transposes_b)?,
            b_type,
            c: operands_of(&d),
            c_type: d_type,
            c_layout: layout.clone(),
            accumulate: self.predicate(accumulate)?,
            d,
            d_type,
            d_layout: layout,
            negate_product: negates_a != negates_b,
            saturate: summing == Summing::Saturating,
            sparsity: is_sparse
                .then(|| self.sparsity(&terms[3..], a_type, stored, Nibbles::DISTINCT))
                .transpose()?,
        })
    }

    /// Whether `a` and `b` are negated, and then whether they are transposed.
    fn warpgroup_flags(&self, first: usize, ty: Type, a_is_shared: bool) -> Parsed<[bool; 4]> {
        let transposes = ty.bits() == 16;
        let present = [ty.is_float(), ty.is_float(), transposes && a_is_shared, transposes];
        let terms = self
            .counted_operands(first + present.iter().filter(|&&is_present| is_present).count())?;
        let mut flags = [false; 4];
        for (index, term) in (0..4).filter(|&index| present[index]).zip(&terms[first..]) {
            let (off, on) = if index < 2 { (1, -1) } else { (0, 1) };
            flags[index] = self.immediate(term, |value| value == off || value == on)? == on;
        }
        Ok(flags)
    }

    fn factor_in_memory(&mut self, term: Arg<'a>, is_transposed: bool) -> Parsed<MatrixInput> {
        Ok(MatrixInput::Shared { descriptor: self.descriptor(term)?, k_major: !is_transposed })
    }
}

/// Those of `d`, `a`, `b` and `c`.
pub fn fragments_of(shape: Shape, types: ProductTypes) -> [Fragment; 4] {
    let roles = [Role::Accumulator, Role::Left, Role::Right, Role::Accumulator];
    std::array::from_fn(|index| Fragment::new(roles[index], types[index], shape))
}
