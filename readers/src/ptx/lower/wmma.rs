//! `wmma`: products whose fragments are opaque, with the loads and stores that make them.
//!
//! Fragments get the layouts of `mma`, and each lane moves the elements that it holds.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Access, Address, Comparison, Op, Operand, Operands, Type};

use super::addresses::WRITABLE_SPACES;
use super::matrix::{ACCUMULATORS, FACTORS, MAJORS, fragments_of};
use super::operands::Arg;
use super::values::{ZERO, operands_of};
use super::warp::WHOLE_WARP;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::fragments::{Fragment, Role, Shape};
use crate::ptx::types::unsigned;

const ALIGNMENT: u32 = 16;

/// A factor of `f16` always takes eight registers, and repeats itself to fill them.
fn padded(fragment: Fragment) -> Fragment {
    let is_padded = fragment.ty == Type::F16 && fragment.role != Role::Accumulator;
    Fragment { per_lane: if is_padded { 16 } else { fragment.per_lane }, ..fragment }
}

fn exists(Shape { m, n, k }: Shape, role: Role, ty: Type) -> bool {
    use Type::*;
    let (factors, sums): (&[Type], &[Type]) = match (m, n, k) {
        (16, 16, 16) | (8, 32, 16) | (32, 8, 16) => (&[F16, Bf16, U8, I8], &[F16, F32, I32]),
        (16, 16, 8) => (&[Tf32], &[F32]),
        (8, 8, 4) => (&[F64], &[F64]),
        (8, 8, 32) => (&[U4, I4], &[I32]),
        (8, 8, 128) => (&[U1], &[I32]),
        _ => return false,
    };
    if role == Role::Accumulator { sums.contains(&ty) } else { factors.contains(&ty) }
}

/// A fragment's matrix in memory.
struct Tile {
    fragment: Fragment,
    /// The elements of each of the fragment's lines are adjacent.
    is_along_lines: bool,
    /// In bytes.
    stride: Operand,
    /// Of this lane's first element.
    first: Address,
}

impl Tile {
    /// How many elements one access moves, and their width together.
    fn piece(&self) -> (usize, u32) {
        let bits = self.fragment.ty.bits();
        let elements = if self.is_along_lines { (32 / bits).max(1) } else { 1 };
        (elements as usize, elements * bits)
    }
}

impl<'a> Lowering<'a, '_> {
    pub fn wmma(&mut self) -> Lowered {
        self.qualifiers.require(&["sync"])?;
        self.qualifiers.take("aligned");
        let shape = self.shape()?;
        match self.qualifiers.require_any(&["load", "store", "mma"])? {
            "load" => self.load_fragment(shape),
            "store" => self.store_fragment(shape),
            _ => self.multiply_fragments(shape),
        }
    }

    fn multiply_fragments(&mut self, shape: Shape) -> Lowered {
        // These say how the factors were loaded, and so have done their work.
        self.qualifiers.one_of(MAJORS)?;
        self.qualifiers.one_of(MAJORS)?;
        let mut named = Vec::new();
        while self.qualifiers.peek_type().is_some() {
            named.push(self.qualifiers.ty(&[FACTORS, ACCUMULATORS])?.element);
        }
        let types = match named[..] {
            [d, c] => [d, Type::F16, Type::F16, c],
            [d, a, b, c] => [d, a, b, c],
            _ => return Err(self.qualifiers.bad_combination()),
        };
        if !exists(shape, Role::Left, types[1]) {
            return Err(self.qualifiers.bad_combination());
        }
        let summing = self.summing(types)?;
        let product = self.register_product(shape, fragments_of(shape, types).map(padded))?;
        self.emit_product(product, summing);
        Ok(())
    }

    /// Reads the qualifiers of a load or a store, whose address is operand `address_at`.
    fn tile(&mut self, shape: Shape, role: Role, address_at: usize) -> Parsed<(Tile, Arg<'a>)> {
        let ty = self.qualifiers.ty(&[FACTORS, ACCUMULATORS])?.element;
        let is_along_lines = self.qualifiers.one_of(MAJORS)? != (role == Role::Right);
        let space = self.space_among(&WRITABLE_SPACES[..3]);
        if !exists(shape, role, ty) || ty.bits() < 8 && !is_along_lines {
            return Err(self.qualifiers.bad_combination());
        }
        let fragment = padded(Fragment::new(role, ty, shape));
        let (terms, stride) = self.operands_and_optional::<2>(1)?;
        let dense = if is_along_lines { fragment.length } else { fragment.lines };
        let stride = stride.first().map_or(Ok((dense as u32).into()), |term| self.word(term))?;
        let [group, member] = self.group_and_member();
        let place = self.ir.word(Mul, member, fragment.run() as u32);
        let (outer, inner) = if is_along_lines { (group, place) } else { (place, group) };
        let [stride, inner] = [stride, inner].map(|elements| self.bytes_of(elements, ty));
        let offset = self.integer(MulAdd, Type::U32, &[&[outer, stride, inner]])[0];
        let start = self.address(&terms[address_at], space)?;
        self.require_one_tile(start, stride, dense as u32 * ty.bits() / 8);
        let first = self.advanced(start, offset);
        Ok((Tile { fragment, is_along_lines, stride, first }, &terms[1 - address_at]))
    }

    /// V5. The manual asks for the alignment of a whole fragment, which shipped code does not keep.
    fn require_one_tile(&mut self, start: Address, stride: Operand, line_bytes: u32) {
        let low = self.ir.word(Add, start.low, start.offset as u32);
        let both = self.ir.word(Or, low, stride);
        let rule = "the address and the stride of a `wmma` matrix must be multiples of 16 bytes";
        self.require_aligned(both, line_bytes.min(ALIGNMENT), rule);
        let digest = self.integer(MulAdd, Type::U32, &[&[stride, 0x9e37_79b1.into(), low]])[0];
        let leaders = self.gather(WHOLE_WARP, digest, ZERO);
        let agrees = self.test_word(Comparison::EQ, digest, leaders);
        let agreeing = self.ballot(WHOLE_WARP, agrees);
        let condition = self.test_word(Comparison::EQ, agreeing, WHOLE_WARP);
        let rule = "all 32 lanes of a warp must load or store a `wmma` matrix, with one address and stride";
        self.ir.emit(Op::Require { condition, rule, is_of_alignment: false });
    }

    fn bytes_of(&mut self, elements: Operand, ty: Type) -> Operand {
        match ty.bits() {
            bits @ ..8 => self.ir.word(ShiftRight, elements, (8 / bits).ilog2()),
            bits => self.ir.word(Mul, elements, bits / 8),
        }
    }

    /// The access to the piece that starts at a lane's element `index`.
    fn piece_access(&mut self, tile: &Tile, index: usize) -> Access {
        let (line, place) = tile.fragment.position(index);
        let (outer, inner) = if tile.is_along_lines { (line, place) } else { (place, line) };
        let inner = inner as u32 * tile.fragment.ty.bits() / 8;
        let inputs = [(outer as u32).into(), tile.stride, inner.into()];
        let offset = self.integer(MulAdd, Type::U32, &[&inputs])[0];
        Access::plain(self.advanced(tile.first, offset), (tile.piece().1 / 8) as u8)
    }

    fn load_fragment(&mut self, shape: Shape) -> Lowered {
        let roles = [("a", Role::Left), ("b", Role::Right), ("c", Role::Accumulator)];
        let role = self.qualifiers.one_of(&roles)?;
        let (tile, term) = self.tile(shape, role, 1)?;
        let (elements, bits) = tile.piece();
        let share = Fragment::new(role, tile.fragment.ty, shape).per_lane;
        let mut pieces = Vec::new();
        for index in (0..share).step_by(elements) {
            let access = self.piece_access(&tile, index);
            let outputs = self.ir.new_regs(access.words());
            pieces.push(operands_of(&outputs));
            self.ir.emit(Op::Load { access, outputs });
        }
        let (ty, count) = tile.fragment.registers();
        let regs = self.destinations(term, ty, count)?;
        let words: Operands =
            self.pack(&pieces, bits).into_iter().cycle().take(regs.len()).collect();
        self.ir.assign(&regs, &words);
        Ok(())
    }

    fn store_fragment(&mut self, shape: Shape) -> Lowered {
        self.qualifiers.require(&["d"])?;
        let (tile, term) = self.tile(shape, Role::Accumulator, 0)?;
        let ((elements, bits), words) = (tile.piece(), self.read_fragment(term, tile.fragment)?);
        for piece in 0..tile.fragment.per_lane / elements {
            let access = self.piece_access(&tile, piece * elements);
            let inputs = self.unpack(&words, piece, unsigned(bits), bits);
            self.ir.emit(Op::Store { access, inputs });
        }
        Ok(())
    }
}
