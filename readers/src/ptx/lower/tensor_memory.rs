//! `tcgen05`, but for its products (T2 to T14, T32).

use smallvec::smallvec;
use warpsift_ir::*;

use super::addresses::SHARED_SPACES;
use super::operands::Arg;
use super::values::operands_of;
use super::warp::WHOLE_WARP;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::Form;

pub const CTA_GROUPS: &[(&str, bool)] = &[("cta_group::1", false), ("cta_group::2", true)];
const MOST_WORDS: usize = 128;
const COLUMNS: i64 = 512;

/// With the words that each thread has for each repeat.
const SHAPES: &[(&str, (CellShape, usize))] = &[
    ("32x32b", (CellShape::Lanes32, 1)),
    ("16x64b", (CellShape::Lanes16 { columns: 2 }, 1)),
    ("16x128b", (CellShape::Lanes16 { columns: 4 }, 2)),
    ("16x256b", (CellShape::Lanes16 { columns: 8 }, 4)),
    ("16x32bx2", (CellShape::Halves { distance: 0 }, 1)),
];
const REPEATS: &[(&str, usize)] = &[
    ("x1", 1),
    ("x2", 2),
    ("x4", 4),
    ("x8", 8),
    ("x16", 16),
    ("x32", 32),
    ("x64", 64),
    ("x128", 128),
];

impl<'a> Lowering<'a, '_> {
    pub fn tcgen05(&mut self) -> Lowered {
        let kind = self.qualifiers.require_any(&[
            "mma",
            "ld",
            "st",
            "cp",
            "commit",
            "wait::ld",
            "wait::st",
            "alloc",
            "dealloc",
            "relinquish_alloc_permit",
            "fence::before_thread_sync",
            "fence::after_thread_sync",
            "shift",
        ])?;
        if !matches!(kind, "mma" | "cp" | "commit" | "shift") && !kind.starts_with("fence") {
            self.qualifiers.require(&["sync", "aligned"])?;
        }
        let op = match kind {
            "alloc" => return self.allocate(),
            "ld" => return self.tensor_load(),
            "st" => self.tensor_store()?,
            "mma" => TensorOp::Multiply(self.tensor_product()?),
            "cp" => TensorOp::Copy(self.tensor_copy()?),
            "commit" => self.tensor_commit()?,
            "dealloc" => {
                let is_paired = self.cta_group()?;
                self.qualifiers.require(&["b32"])?;
                let [address, columns] = self.operands()?;
                TensorOp::Free {
                    address: self.word(address)?,
                    columns: self.word(columns)?,
                    is_paired,
                }
            }
            "relinquish_alloc_permit" => {
                self.cta_group().and(self.operands::<0>()).map(|_| TensorOp::Relinquish)?
            }
            "wait::ld" | "wait::st" => {
                self.operands::<0>().map(|_| TensorOp::Wait { for_stores: kind == "wait::st" })?
            }
            "fence::before_thread_sync" => self.operands::<0>().map(|_| TensorOp::Release)?,
            "fence::after_thread_sync" => self.operands::<0>().map(|_| TensorOp::Acquire)?,
            _ => {
                self.qualifiers.require(&["down"])?;
                let (is_paired, [address]) = (self.cta_group()?, self.operands()?);
                TensorOp::Shift { address: self.tensor_address(address)?, is_paired }
            }
        };
        self.emit_tensor(op);
        Ok(())
    }

    fn emit_tensor(&mut self, op: TensorOp) {
        self.ir.emit(Op::Tensor(Box::new(op)));
    }

    /// Whether it is the instruction of a pair (T3).
    pub fn cta_group(&mut self) -> Parsed<bool> {
        let is_paired = self.qualifiers.one_of(CTA_GROUPS)?;
        if *self.is_paired.get_or_insert(is_paired) != is_paired {
            let message = "all the `tcgen05` instructions of a kernel must have one `.cta_group`";
            return Err(self.error(self.qualifiers.mnemonic, message));
        }
        Ok(is_paired)
    }

    /// `[address + offset]`
    pub fn tensor_address(&mut self, term: Arg<'a>) -> Parsed<Operand> {
        match &term.form {
            Form::Address(inside) if inside.len() == 1 => self.word(&inside[0]),
            _ => {
                Err(self.error(term.text, "expected an address of tensor memory, such as `[%r1]`"))
            }
        }
    }

    /// The warp stores the address as one, so its lanes wait for the store. That orders no
    /// other memory (T7).
    fn allocate(&mut self) -> Lowered {
        let (is_paired, space) = (self.cta_group()?, self.space_among(&SHARED_SPACES[..2]));
        self.qualifiers.require(&["b32"])?;
        let [slot, columns] = self.operands()?;
        let (slot, columns) = (self.shared_address(slot, space)?, self.word(columns)?);
        let address = self.ir.new_reg();
        self.emit_tensor(TensorOp::Allocate { columns, address, is_paired });

        let lane = self.ir.special(Special::Lane);
        let is_first = self.test_word(Comparison::EQ, lane, 0);
        let access = Access { purpose: Purpose::AllocationSlot, ..Access::plain(slot, 4) };
        self.emit_if(is_first, Op::Store { access, inputs: smallvec![address.into()] });
        let warp = Participants::Warp { members: smallvec![WHOLE_WARP] };
        let barrier = Barrier { fences: Spaces::NONE, ..self.target_barrier(warp, Half::Both)? };
        self.ir.emit(Op::Barrier(Box::new(barrier)));
        Ok(())
    }

    /// The shape, which still lacks its distance, and the words of each thread.
    fn cell_shape(&mut self) -> Parsed<(CellShape, usize)> {
        let (shape, words) = self.qualifiers.one_of(SHAPES)?;
        let words = words * self.qualifiers.one_of(REPEATS)?;
        if words > MOST_WORDS { Err(self.qualifiers.bad_combination()) } else { Ok((shape, words)) }
    }

    /// `terms` are the address, and then the distance if the shape has one.
    fn cells(
        &mut self,
        terms: &'a [crate::ptx::syntax::Term<'a>],
        shape: CellShape,
        packs: bool,
    ) -> Parsed<TensorCells> {
        let shape = match terms.get(1) {
            Some(term) => CellShape::Halves {
                distance: self.immediate(term, |it| (0..COLUMNS).contains(&it))? as u16,
            },
            None => shape,
        };
        Ok(TensorCells { address: self.tensor_address(&terms[0])?, shape, packs })
    }

    fn tensor_load(&mut self) -> Lowered {
        let (shape, words) = self.cell_shape()?;
        let is_split = matches!(shape, CellShape::Halves { .. });
        let reduction =
            if self.qualifiers.take("red") { Some(self.load_reduction()?) } else { None };
        let packs = reduction.is_none() && self.qualifiers.take("pack::16b");
        if reduction.is_none() {
            self.qualifiers.require(&["b32"])?;
        } else if words == 1 || matches!(shape, CellShape::Lanes16 { .. }) {
            return Err(self.qualifiers.bad_combination());
        }
        let results = 1 + usize::from(reduction.is_some());
        let terms = self.counted_operands(results + 1 + usize::from(is_split))?;
        let cells = self.cells(&terms[results..], shape, packs)?;
        let outputs = self.destinations(&terms[0], Type::U32, words)?;
        let loaded = operands_of(&outputs);
        self.emit_tensor(TensorOp::Load { cells, outputs });
        let Some((op, kept)) = reduction else { return Ok(()) };
        let first = self.ir.word(IntegerOp::And, loaded[0], kept);
        let extreme = loaded[1..].iter().fold(first, |so_far, &word| {
            let next = self.ir.word(IntegerOp::And, word, kept);
            self.ir.compute(op, &[so_far, next])[0]
        });
        self.write(&terms[1], Type::U32, &[extreme])
    }

    /// The operation, and the bits of each word that it sees.
    fn load_reduction(&mut self) -> Parsed<(Arith, u32)> {
        let is_max = self.qualifiers.one_of(&[("min", false), ("max", true)])?;
        let ty = self.qualifiers.ty(&[&["f32", "u32", "s32"]])?.element;
        if ty != Type::F32 {
            return Ok((
                Arith::Integer(if is_max { IntegerOp::Max } else { IntegerOp::Min }, ty),
                !0,
            ));
        }
        let op = Arith::Float(self.extreme_of_floats(is_max), ty, FloatMode::default());
        Ok((op, u32::MAX >> u32::from(self.qualifiers.take("abs"))))
    }

    fn tensor_store(&mut self) -> Parsed<TensorOp> {
        let ((shape, words), packs) = (self.cell_shape()?, self.qualifiers.take("unpack::16b"));
        self.qualifiers.require(&["b32"])?;
        let places = 1 + usize::from(matches!(shape, CellShape::Halves { .. }));
        let terms = self.counted_operands(places + 1)?;
        let inputs = self.read_all(self.list(&terms[places], words)?, Type::U32)?;
        let cells = self.cells(&terms[..places], shape, packs)?;
        if cells.shape == (CellShape::Halves { distance: 0 }) {
            inputs.iter().for_each(|&word| self.require_equal_halves(word));
        }
        Ok(TensorOp::Store { cells, inputs })
    }

    /// Threads 16 apart then store to one cell, which is no race only if they agree.
    fn require_equal_halves(&mut self, word: Operand) {
        let lane = self.ir.special(Special::Lane);
        let (other, theirs) = (self.ir.word(IntegerOp::Xor, lane, 16), self.ir.new_reg());
        self.ir.emit(Op::Collective(Box::new(Collective {
            op: CollectiveOp::Gather,
            members: Operands::new(),
            inputs: [word, other, word][..].into(),
            outputs: [theirs][..].into(),
        })));
        let condition = self.ir.compare(Comparison::EQ, Type::U32, &[word, theirs.into()]);
        let rule = "the halves of a warp that store to the same cells must store the same values";
        self.ir.emit(Op::Require { condition, rule, is_of_alignment: false });
    }

    fn tensor_copy(&mut self) -> Parsed<TensorCopy> {
        use CopiedRows::*;
        let is_paired = self.cta_group()?;
        let shape = self
            .qualifiers
            .require_any(&["128x256b", "128x128b", "64x128b", "32x128b", "4x256b"])?;
        let rows = match shape {
            "4x256b" => Four,
            "32x128b" => self.qualifiers.one_of(&[("warpx4", ByQuarter([0; 4]))])?,
            "64x128b" => self.qualifiers.one_of(&[
                ("warpx2::02_13", ByQuarter([0, 1, 0, 1])),
                ("warpx2::01_23", ByQuarter([0, 0, 1, 1])),
            ])?,
            _ => ByQuarter([0, 1, 2, 3]),
        };
        let element_bits = match self.qualifiers.take("b8x16") {
            true => self.qualifiers.one_of(&[("b4x16_p64", 4), ("b6x16_p32", 6)])?,
            false => 8,
        };
        let [address, descriptor] = self.operands()?;
        Ok(TensorCopy {
            address: self.tensor_address(address)?,
            descriptor: self.descriptor(descriptor)?,
            rows,
            row_bytes: if shape.ends_with("256b") { 32 } else { 16 },
            element_bits,
            is_paired,
        })
    }

    pub fn descriptor(&mut self, term: Arg<'a>) -> Parsed<[Operand; 2]> {
        self.read(term, Type::U64).map(|words| [words[0], words[1]])
    }

    fn tensor_commit(&mut self) -> Parsed<TensorOp> {
        self.cta_group()?;
        self.qualifiers.require(&["mbarrier::arrive::one", "b64"])?;
        let space = self.space_among(&SHARED_SPACES[2..]);
        let multicasts = self.qualifiers.take("multicast::cluster");
        let terms = self.counted_operands(1 + usize::from(multicasts))?;
        let multicast = terms.get(1).map(|mask| self.read(mask, Type::U16)).transpose()?;
        Ok(TensorOp::Commit {
            barrier: self.shared_address(&terms[0], space)?,
            multicast: multicast.map(|mask| mask[0]),
        })
    }
}
