//! Loads and stores of any type, as the accesses that the machine has.

use warpsift_ir::*;

use super::{Lowering, Value, ZERO};
use crate::cursor::Parsed;
use crate::llvm::syntax::{Manner, Typed};
use crate::llvm::types::Ty;

/// The widest access that the hardware has.
const WIDEST: usize = 16;

#[derive(Clone, Copy)]
pub enum Place {
    Memory(Address),
    /// Within a buffer resource, of which `room` bytes remain. Beyond them loads give zero and
    /// stores are dropped, a word at a time (R4).
    Buffer {
        address: Address,
        room: Operand,
        can_straddle: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Site {
    pub place: Place,
    pub manner: Manner,
}

/// One access, for the lanes where `condition` holds, to the data from byte `start`.
pub(super) struct Piece {
    pub access: Access,
    pub condition: Operand,
    start: usize,
}

/// The scalars and vectors of a type, each with its first byte and first word.
fn leaves(ty: &Ty, byte: usize, word: usize, found: &mut Vec<(Ty, usize, usize)>) {
    if ty.is_aggregate() {
        ty.members()
            .for_each(|member| leaves(&member.ty, byte + member.byte, word + member.word, found));
    } else if ty.bits() > 0 {
        found.push((ty.clone(), byte, word));
    }
}

impl<'a> Lowering<'a, '_> {
    pub fn site(&mut self, pointer: &'a Typed<'a>, manner: Manner) -> Parsed<Site> {
        let pointer = self.value(pointer)?;
        Ok(Site { place: self.place(&pointer)?, manner })
    }

    pub fn load(&mut self, ty: &Ty, site: &Site) -> Parsed<Value> {
        let mut words = Operands::new();
        for (leaf, byte, _) in self.leaves(ty, site)? {
            let bytes = leaf.bits().div_ceil(8);
            let mut loaded: Vec<(Operands, usize)> = Vec::new();
            for pieces in self.split(ty, &leaf, byte, site) {
                let outputs = self.builder.new_regs(pieces[0].access.words());
                if matches!(site.place, Place::Buffer { .. }) {
                    self.builder.assign(&outputs, &[ZERO; WIDEST / 4]);
                }
                for piece in &pieces {
                    let outputs = outputs[(piece.start - pieces[0].start) / 4..]
                        [..piece.access.words()]
                        .into();
                    self.guarded(piece.condition, |this| {
                        this.builder.emit(Op::Load { access: piece.access, outputs })
                    });
                }
                loaded.push((
                    outputs.into_iter().map(Operand::from).collect(),
                    8 * pieces[0].access.bytes(),
                ));
            }
            let mut bits = match &loaded[..] {
                [(words, _)] => words.clone(),
                _ => self.join(
                    &loaded.iter().map(|(words, bits)| (&words[..], *bits)).collect::<Vec<_>>(),
                ),
            };
            if leaf.bits() < 8 * bytes {
                bits = self.cut(&bits, 0, leaf.bits());
            }
            words.extend(self.unflatten(&leaf, bits).words);
        }
        Ok(Value::new(ty, words))
    }

    pub fn store(&mut self, value: &Value, site: &Site) -> Parsed<()> {
        for (leaf, byte, word) in self.leaves(&value.ty, site)? {
            let bits = self.flatten(&Value::new(&leaf, value.words[word..][..leaf.words()].into()));
            for piece in self.split(&value.ty, &leaf, byte, site).into_iter().flatten() {
                let inputs = match piece.access.bytes() {
                    bytes if bytes == leaf.bits().div_ceil(8) => bits.clone(),
                    bytes => self.cut(&bits, 8 * piece.start, 8 * bytes),
                };
                self.guarded(piece.condition, |this| {
                    this.builder.emit(Op::Store { access: piece.access, inputs })
                });
            }
        }
        Ok(())
    }

    fn leaves(&self, ty: &Ty, site: &Site) -> Parsed<Vec<(Ty, usize, usize)>> {
        self.check_fits(ty)?;
        if site.manner.order != Order::Weak {
            self.check_atomic(ty)?;
        }
        let mut found = Vec::new();
        leaves(ty, 0, 0, &mut found);
        Ok(found)
    }

    pub(super) fn check_atomic(&self, ty: &Ty) -> Parsed<()> {
        if ![8, 16, 32, 64, 128].contains(&ty.bits()) {
            return Err(self.error("an atomic access must have 1, 2, 4, 8 or 16 bytes"));
        }
        Ok(())
    }

    /// The accesses to a leaf that lies `byte` into `whole`. Each list starts with an access of a
    /// power of two bytes; the rest stand in for it where it straddles the end of a buffer.
    fn split(&mut self, whole: &Ty, leaf: &Ty, byte: usize, site: &Site) -> Vec<Vec<Piece>> {
        let total = leaf.bits().div_ceil(8);
        let stated = site.manner.align.unwrap_or(whole.align());
        let mut lists = Vec::new();
        let mut start = 0;
        while start < total {
            let bytes = 1 << (total - start).min(WIDEST).ilog2();
            let align = 1 << (stated | bytes | (byte + start)).trailing_zeros();
            let access = match site.manner.order {
                Order::Weak => {
                    let element = leaf.scalar().bits().div_ceil(8).next_power_of_two().min(align);
                    // Triton overstates the alignment of vectors in padded tiles, and LDS does not mind.
                    let in_lds =
                        matches!(site.place, Place::Memory(Address { space: Space::Shared, .. }));
                    self.access(
                        site,
                        byte + start,
                        element,
                        bytes / element,
                        if in_lds { element } else { align },
                    )
                }
                _ => self.access(site, byte, bytes, 1, bytes),
            };
            lists.push(self.within_range(site, access, byte, start));
            start += bytes;
        }
        lists
    }

    pub(super) fn access(
        &self,
        site: &Site,
        byte: usize,
        element: usize,
        elements: usize,
        align: usize,
    ) -> Access {
        let (Place::Memory(mut address) | Place::Buffer { mut address, .. }) = site.place;
        address.offset = address.offset.wrapping_add(byte as i32);
        let Manner { order, scope, one_space, acquires_only_if, volatile, .. } = site.manner;
        let is_flag = volatile && order == Order::Weak;
        let is_strong = is_flag && self.linker.target.memory.volatile_is_strong;
        Access {
            elements: elements as u8,
            align: align as u8,
            order: if is_strong { Order::Relaxed } else { order },
            scope,
            one_space,
            acquires_only_if,
            volatile,
            assumed_strong: (is_flag && !is_strong).then_some(NoteClass::VolatileFlag),
            ..Access::plain(address, element as u8)
        }
    }

    pub(super) fn within_range(
        &mut self,
        site: &Site,
        access: Access,
        byte: usize,
        start: usize,
    ) -> Vec<Piece> {
        let Place::Buffer { room, can_straddle, .. } = site.place else {
            return vec![Piece { access, condition: 1.into(), start }];
        };
        let (first, bytes) = ((byte + start) as u32, access.bytes() as u32);
        let fits = self.test(Comparison::GE, room, first + bytes);
        let mut pieces = vec![Piece { access, condition: fits, start }];
        for end in (4..bytes).step_by(4).filter(|_| can_straddle && access.order == Order::Weak) {
            let spare = self.word(IntegerOp::Sub, room, first + end);
            let condition = self.test(Comparison::LT, spare, bytes - end);
            let (element, start) =
                (usize::from(access.element_bytes.min(4)), start + end as usize - 4);
            let access = self.access(site, byte + start, element, 4 / element, element);
            pieces.push(Piece { access, condition, start });
        }
        pieces
    }
}
