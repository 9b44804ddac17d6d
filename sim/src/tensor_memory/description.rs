//! What a product's operands say: its shape and types, and where each matrix lies (T23 to T31).

use smallvec::{SmallVec, smallvec};
use warpsift_ir::{FactorKind, Operand, TensorProduct, Type};

use super::scales::{Place, Scales};
use super::{Area, Flaw, QUARTER, QUARTERS, Role, Tile, lane_and_column, misuse_unless};

/// Of a dense factor's rows, and of those that a sparse one stores.
pub const ROW_BYTES: u32 = 32;
/// The bit of a scaled product's descriptor that makes K 96, and rows half as long again.
const LONG_ROWS: u32 = 31;

pub struct Product {
    pub is_paired: bool,
    /// Of `a` and `b`, as they lie in words.
    pub types: [Type; 2],
    pub sums: Type,
    pub saturates: bool,
    pub negates: bool,
    pub n: u32,
    pub a: Left,
    /// Of an element of `a`. One of 4 or 6 in tensor memory takes a byte, and ends at its bit 5 (T28).
    pub a_bits: u32,
    /// Of a row of `a`, as it is stored.
    pub row_words: usize,
    /// Each CTA's part.
    pub b: Tile,
    pub d: Accumulator,
    /// Its first column.
    pub metadata: Option<u32>,
    pub scales: Option<Scales>,
    /// A bit for each column of `b`.
    pub zeroed: [u32; 8],
    pub accumulates: bool,
    pub halvings: u8,
    /// What a product must share with the one before, to follow it (T13).
    key: [u32; 2],
}

#[derive(Clone, Copy)]
pub enum Left {
    Shared(Tile),
    /// From this column.
    Tensor(u32),
}

/// Where `d` lies (T27).
pub struct Accumulator {
    pub column: u32,
    /// The parts that its columns are cut into, which lie in lanes of their own.
    pub parts: usize,
    /// Sixteen rows lie in each quarter, from this lane.
    pub half_from: Option<usize>,
    /// By CTA and quarter: the lanes that are written.
    pub lanes: [[u32; QUARTERS]; 2],
}

impl Left {
    pub fn tile(self) -> Option<Tile> {
        if let Left::Shared(tile) = self { Some(tile) } else { None }
    }
}

/// An instruction descriptor.
#[derive(Clone, Copy)]
struct Fields(u32);

impl Fields {
    fn at(self, first: u32, bits: u32) -> u32 {
        self.0 >> first & ((1 << bits) - 1)
    }

    fn has(self, bit: u32) -> bool {
        self.at(bit, 1) == 1
    }
}

/// The type as it lies in words, and the bits of an element in shared memory.
fn factor_type(kind: FactorKind, code: u32) -> Option<(Type, u32)> {
    Some(match (kind, code) {
        (FactorKind::Halves, 0) => (Type::F16, 16),
        (FactorKind::Halves, 1) => (Type::Bf16, 16),
        (FactorKind::Tf32, 2) => (Type::Tf32, 32),
        (FactorKind::Narrow, 0) => (Type::E4m3, 8),
        (FactorKind::Narrow, 1) => (Type::E5m2, 8),
        (FactorKind::Narrow, 3) => (Type::E2m3, 6),
        (FactorKind::Narrow, 4) => (Type::E3m2, 6),
        // It is the top of an `e2m3`.
        (FactorKind::Narrow, 5) => (Type::E2m3, 4),
        (FactorKind::Integers, 0) => (Type::U8, 8),
        (FactorKind::Integers, 1) => (Type::I8, 8),
        (FactorKind::Nibbles, 1) => (Type::E2m1, 8),
        _ => return None,
    })
}

fn sum_type(op: &TensorProduct, fields: Fields, [a, b]: [Type; 2]) -> Option<Type> {
    let may_be_halves = op.kind == FactorKind::Narrow || [a, b] == [Type::F16; 2];
    match (fields.at(4, 2), a.is_float()) {
        _ if op.scales.is_some() => Some(Type::F32),
        (0, true) if may_be_halves => Some(Type::F16),
        (1, true) => Some(Type::F32),
        (2, false) => Some(Type::I32),
        _ => None,
    }
}

fn check_shape(op: &TensorProduct, m: u32, n: u32) -> Result<(), Flaw> {
    let (is_sparse, is_scaled) = (op.metadata.is_some(), op.scales.is_some());
    let of_integers = op.kind == FactorKind::Integers;
    let is_known = (8..=256).contains(&n)
        && if op.is_weight_stationary {
            matches!(m, 32 | 64 | 128) && (matches!(n, 64 | 128) || (n == 256 && !is_sparse))
        } else if op.is_paired {
            (m == 256 || (m == 128 && !(is_scaled && is_sparse)))
                && n.is_multiple_of(if of_integers { 32 } else { 16 })
        } else {
            (m == 128 || (m == 64 && !is_scaled))
                && (!of_integers || n <= 32 || n.is_multiple_of(16))
        };
    let text = || format!("this kind of product has no shape with M = {m} and N = {n}");
    if is_known { Ok(()) } else { Err(Flaw::Misuse(text())) }
}

/// The column of an operand that must start at this lane. The top two bits may name a scale's byte.
fn column_at(address: u32, lane: usize) -> Result<u32, Flaw> {
    let (named, column) = lane_and_column(address & u32::MAX >> 2);
    misuse_unless(
        named as usize == lane,
        "an operand of a product starts at the wrong lane of tensor memory",
    )?;
    Ok(column)
}

/// T31. Each of so many masks takes an equal part of the columns.
fn zeroed_columns(mask: u64, masks: u32, n: u32) -> [u32; 8] {
    let (byte, mut zeroed) = (|at: u32| (mask >> at) as u32 & 0xff, [0; 8]);
    let (zeros, kept) = (byte(40) + 1, byte(48) + 1);
    for column in (0..n).filter(|_| mask >> 39 & 1 == 1) {
        let (part, within) = (column / (n / masks), column % (n / masks));
        let start = if mask >> (32 + part) & 1 == 1 { 0 } else { zeros };
        let is_zeroed = (start + byte(8 * part) + within) % (zeros + kept) < zeros;
        zeroed[column as usize / QUARTER] |= u32::from(is_zeroed) << (column as usize % QUARTER);
    }
    zeroed
}

impl Accumulator {
    /// With so many rows in each CTA.
    fn decode(
        op: &TensorProduct,
        rows: u32,
        word: &mut impl FnMut(Operand) -> u32,
    ) -> Result<Self, Flaw> {
        let address = word(op.d);
        let is_spread = op.is_weight_stationary || op.is_paired;
        let half_from = (rows == 64 && !is_spread).then_some(address as usize >> 16 & 16);
        let mut lanes = [[half_from.map_or(u32::MAX, |first| 0xffff << first); QUARTERS]; 2];
        for (lanes, &disabled) in lanes.as_flattened_mut().iter_mut().zip(&op.disabled_lanes) {
            *lanes &= !word(disabled);
        }
        let parts = if is_spread { 128 / rows as usize } else { 1 };
        Ok(Accumulator {
            column: column_at(address, half_from.unwrap_or(0))?,
            parts,
            half_from,
            lanes,
        })
    }
}

impl Scales {
    fn decode(
        op: &TensorProduct,
        fields: Fields,
        n: u32,
        word: &mut impl FnMut(Operand) -> u32,
    ) -> Result<Option<Self>, Flaw> {
        let Some(scales) = op.scales else { return Ok(None) };
        let (count, are_powers) = (usize::from(scales.count), fields.has(23));
        misuse_unless(are_powers || count == 4, "only blocks of 16 have scales of `ue4m3`")?;
        let count = if fields.has(LONG_ROWS) { count * 3 / 2 } else { count };
        let [a, b] = [29, 4].map(|first| fields.at(first, 2) as usize);
        misuse_unless(
            (a | b).is_multiple_of(1 << count.trailing_zeros()),
            "a product's first byte of scales must be a multiple of their count",
        )?;
        let [left, right] = scales.addresses.map(|address| column_at(word(address), 0));
        let a = Place { column: left?, first_byte: a, word_step: 4 };
        let b = Place { column: right?, first_byte: b, word_step: 4 * n.div_ceil(128) };
        Ok(Some(Scales { a, b, count, are_powers }))
    }
}

impl Product {
    pub fn decode(op: &TensorProduct, mut word: impl FnMut(Operand) -> u32) -> Result<Self, Flaw> {
        let fields = Fields(word(op.description));
        let (m, n, is_sparse) =
            (16 * fields.at(24, 5), 8 * fields.at(17, 6), op.metadata.is_some());
        let unknown_type =
            || Flaw::Misuse("a product's descriptor names a type that its kind lacks".into());
        let [a, b] = [7, 10].map(|first| factor_type(op.kind, fields.at(first, 3)));
        let ((a_type, a_bits), (b_type, b_bits)) = a.zip(b).ok_or_else(unknown_type)?;
        let sums = sum_type(op, fields, [a_type, b_type]).ok_or_else(unknown_type)?;
        check_shape(op, m, n)?;
        let mut unused = if op.scales.is_some() { 1 << 6 } else { 1 << 6 | 1 << 23 | 1 << 29 };
        unused |= if sums == Type::I32 { 3 << 13 } else { 1 << 3 };
        unused |= if op.kind == FactorKind::Nibbles { 3 << 15 } else { 0 };
        misuse_unless(
            fields.0 & unused == 0,
            "a product's descriptor sets a bit that its kind must leave zero",
        )?;
        misuse_unless(
            fields.has(2) == is_sparse,
            "a product and its descriptor differ on whether it is sparse",
        )?;

        let has_long_rows = op.scales.is_some() && fields.has(LONG_ROWS);
        misuse_unless(
            !has_long_rows || (op.kind == FactorKind::Nibbles && !is_sparse),
            "only a dense product of packed 4-bit factors has K = 96",
        )?;
        let row_bytes = if has_long_rows { ROW_BYTES * 3 / 2 } else { ROW_BYTES };

        let ctas = 1 + u32::from(op.is_paired);
        let d = Accumulator::decode(op, m / ctas, &mut word)?;
        let a = match op.a[..] {
            [low, high] => Left::Shared(Tile::new(
                [low, high].map(&mut word),
                !fields.has(15),
                [m / ctas, row_bytes, a_bits],
            )?),
            _ if has_long_rows => {
                return Err(Flaw::Unmodelled("a factor with K = 96 in tensor memory"));
            }
            _ => {
                misuse_unless(!fields.has(15), "a factor in tensor memory must be K-major")?;
                Left::Tensor(column_at(word(op.a[0]), d.half_from.unwrap_or(0))?)
            }
        };
        let mut b = Tile::new(
            op.b.map(&mut word),
            !fields.has(16),
            [n / ctas, row_bytes << u32::from(is_sparse), b_bits],
        )?;
        let mask =
            op.zeroed_columns.iter().rev().fold(0, |mask, &it| mask << 32 | u64::from(word(it)));
        b.first_row = (mask >> 56) as u32 & 63;
        if b.first_row != 0 && fields.has(16) {
            return Err(Flaw::Unmodelled("a shift of the columns of an MN-major factor"));
        }
        let metadata = match op.metadata {
            Some(_) if m / ctas != 128 || fields.at(0, 2) > u32::from(a_type.bits() > 8) => {
                return Err(Flaw::Unmodelled(
                    "a sparse product with fewer than 128 rows in a CTA, or with this selector,",
                ));
            }
            Some(address) => Some(column_at(word(address), 0)? + fields.at(0, 2)),
            None => None,
        };
        Ok(Product {
            is_paired: op.is_paired,
            types: [a_type, b_type],
            sums,
            saturates: fields.has(3),
            negates: fields.has(13) != fields.has(14),
            n,
            a,
            a_bits,
            row_words: row_bytes as usize / 4,
            b,
            metadata,
            scales: Scales::decode(op, fields, n, &mut word)?,
            zeroed: zeroed_columns(mask, d.parts as u32, n),
            accumulates: word(op.accumulate) != 0,
            halvings: op.halvings,
            key: [word(op.d), (m << 16 | n) << 4 | op.kind as u32],
            d,
        })
    }

    /// Of `d`, in tensor memory.
    pub fn columns(&self) -> usize {
        self.n as usize / self.d.parts
    }

    /// The group of 32 rows that a quarter's lanes hold.
    pub fn group_of(&self, quarter: usize) -> usize {
        quarter % (QUARTERS / self.d.parts)
    }

    pub fn metadata_columns(&self) -> usize {
        if self.types[0].bits() > 8 { 1 } else { 2 }
    }

    pub fn areas(&self, half: usize) -> SmallVec<[(Area, Role); 5]> {
        let lanes =
            self.d.lanes[half].iter().rev().fold(0, |all, &it| all << QUARTER | u128::from(it));
        let area = |first, count: usize| Area { lanes, ..Area::whole(first, count as u32) };
        let mut areas =
            smallvec![(area(self.d.column, self.columns()), Role::Accumulator(self.key))];
        let mut read =
            |first, count| SmallVec::push(&mut areas, (area(first, count), Role::Factor));
        if let Left::Tensor(column) = self.a {
            read(column, self.row_words);
        }
        self.metadata.inspect(|&column| read(column, self.metadata_columns()));
        if let Some(Scales { a, b, count, .. }) = self.scales {
            a.columns(count).for_each(|column| read(column, QUARTERS / self.d.parts));
            b.columns(count).for_each(|column| read(column, self.columns().div_ceil(QUARTER)));
        }
        areas
    }
}
