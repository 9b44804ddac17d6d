//! Asynchronous copies (A2 to A6).

use warpsift_ir::*;

use super::addresses::{SHARED_SPACES, WRITABLE_SPACES};
use super::memory::REDUCTIONS;
use super::operands::Arg;
use super::tensor_memory::CTA_GROUPS;
use super::values::ZERO;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::Form;
use crate::ptx::types::{FLOATS, WIDE_BITS, WIDE_INTEGERS};

pub const ON_BARRIER: &str = "mbarrier::complete_tx::bytes";
const RANKS: &[(&str, usize)] = &[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];
const MODES: &[(&str, BoxMode)] = &[
    ("tile", BoxMode::Tile),
    ("tile::gather4", BoxMode::Rows),
    ("tile::scatter4", BoxMode::Rows),
    ("im2col", BoxMode::Im2col),
    ("im2col_no_offs", BoxMode::Im2col),
];
const BULK_ALIGNMENT: u8 = 16;
/// Of a tensor's box in shared memory.
const BOX_ALIGNMENT: u8 = 128;

/// A copy through the generic proxy of this many bytes, aligned to as many.
pub fn small_copy(source: CopyEnd, to: Address, bytes: u8, completion: Completion) -> AsyncCopy {
    AsyncCopy {
        source,
        destination: CopyEnd::Memory(to),
        bytes: u32::from(bytes).into(),
        bytes_read: None,
        align: bytes,
        reduce: None,
        multicast: None,
        proxy: Proxy::Generic,
        completion,
        mode: BoxMode::Tile,
        signals_pair: false,
    }
}

impl<'a> Lowering<'a, '_> {
    pub fn cp(&mut self) -> Lowered {
        self.qualifiers.require(&["async"])?;
        let is_bulk = self.qualifiers.take("bulk");
        if self.group_operation(if is_bulk { Queue::Bulk } else { Queue::Copy })? {
            Ok(())
        } else if is_bulk {
            self.bulk_copy()
        } else if self.qualifiers.take("mbarrier") {
            self.arrive_after_copies()
        } else {
            self.thread_copy()
        }
    }

    /// Lowers a commit or a wait, if the instruction is one.
    pub fn group_operation(&mut self, queue: Queue) -> Parsed<bool> {
        let kinds = ["commit_group", "wait_group", "wait_all"];
        let kinds = if queue == Queue::Copy { &kinds } else { &kinds[..2] };
        let Some(kind) = self.qualifiers.take_any(kinds) else { return Ok(false) };
        let reads_only =
            (queue, kind) == (Queue::Bulk, "wait_group") && self.qualifiers.take("read");
        let keep = match self.counted_operands((kind == "wait_group").into())? {
            [keep] => self.immediate(keep, |keep| u32::try_from(keep).is_ok())? as u32,
            _ => 0,
        };
        if kind != "wait_group" {
            self.ir.emit(Op::Commit(queue));
        }
        if kind != "commit_group" {
            self.ir.emit(Op::WaitGroups { queue, keep, reads_only });
        }
        Ok(true)
    }

    fn arrive_after_copies(&mut self) -> Lowered {
        self.qualifiers.require(&["arrive", "b64"])?;
        let op =
            MbarrierAction::ArriveAfterCopies { raises_pending: !self.qualifiers.take("noinc") };
        let space = self.space_among(&SHARED_SPACES[..2]);
        let [barrier] = self.operands()?;
        let address = self.shared_address(barrier, space)?;
        let barrier = MbarrierOp { address, op, order: Order::Relaxed, scope: Scope::Cta };
        self.ir.emit(Op::Mbarrier(Box::new(barrier)));
        Ok(())
    }

    fn thread_copy(&mut self) -> Lowered {
        let any_size = self.qualifiers.one_of(&[("ca", true), ("cg", false)])?;
        self.qualifiers.one_of(&SHARED_SPACES[..2])?;
        self.qualifiers.require(&["global"])?;
        self.skip_cache_hints()?;
        let ([to, from, bytes], limit) = self.operands_and_optional(1)?;
        let bytes =
            self.immediate(bytes, |bytes| bytes == 16 || any_size && matches!(bytes, 4 | 8))?;
        let bytes_read = match limit.first() {
            Some(ignored) if self.is_predicate(ignored) => {
                let is_ignored = self.predicate(ignored)?;
                Some(self.pick(is_ignored, ZERO, (bytes as u32).into()))
            }
            Some(count) => Some(self.word(count)?).filter(|&read| read != (bytes as u32).into()),
            None => None,
        };
        let (from, to) = (self.address(from, Space::Global)?, self.address(to, Space::Shared)?);
        let copy =
            small_copy(CopyEnd::Memory(from), to, bytes as u8, Completion::Group(Queue::Copy));
        self.ir.emit(Op::Copy(Box::new(AsyncCopy { bytes_read, ..copy })));
        Ok(())
    }

    fn is_predicate(&mut self, term: Arg<'a>) -> bool {
        matches!(term.form, Form::Not(_)) || self.as_register(term).is_some_and(|one| one.bits == 1)
    }

    /// `st.async`, and `red.async`, which `reduces`.
    pub fn store_async(&mut self, reduces: bool) -> Lowered {
        self.qualifiers.require(&[ON_BARRIER])?;
        self.qualifiers.take(if reduces { "relaxed" } else { "weak" });
        self.qualifiers.take("cluster");
        let (space, count) = (self.space_among(&SHARED_SPACES[2..]), self.qualifiers.vector());
        let op = if reduces { Some(self.qualifiers.one_of(REDUCTIONS)?) } else { None };
        let ty =
            self.qualifiers.ty(&[WIDE_BITS, WIDE_INTEGERS, if reduces { &[] } else { FLOATS }])?;
        let [to, value, barrier] = self.operands()?;
        let source = CopyEnd::Words(self.read_vector(value, ty, count)?);
        let completion = Completion::Barrier(self.shared_address(barrier, space)?);
        let copy = small_copy(
            source,
            self.shared_address(to, space)?,
            (ty.bytes() * count) as u8,
            completion,
        );
        let reduce = op.map(|op| (op, ty.element));
        self.ir.emit(Op::Copy(Box::new(AsyncCopy { reduce, ..copy })));
        Ok(())
    }

    fn bulk_copy(&mut self) -> Lowered {
        self.qualifiers.refuse(|name| name.starts_with("im2col::"))?;
        self.skip_cache_hints()?;
        let rank = match self.qualifiers.take("tensor") {
            true => Some(self.qualifiers.one_of(RANKS)?),
            false => None,
        };
        let mode = rank.and_then(|_| self.qualifiers.choose(MODES)).unwrap_or_default();
        if !matches!(
            (mode, rank),
            (BoxMode::Tile, _) | (BoxMode::Rows, Some(2)) | (BoxMode::Im2col, Some(3..))
        ) {
            return Err(self.qualifiers.bad_combination());
        }
        if self.qualifiers.take("prefetch") {
            self.qualifiers.require(&["L2", "global"])?;
            return if rank.is_some() {
                self.operands_and_optional::<1>((mode == BoxMode::Im2col).into()).map(drop)
            } else {
                self.bulk_prefetch()
            };
        }
        let to = self.qualifiers.one_of(WRITABLE_SPACES)?;
        let from = self.qualifiers.one_of(&WRITABLE_SPACES[..3])?;
        let on_barrier = self.qualifiers.one_of(&[(ON_BARRIER, true), ("bulk_group", false)])?;
        let has_global_end = (to == Space::Global) != (from == Space::Global);
        if on_barrier == (to == Space::Global) || !has_global_end && (rank.is_some() || !on_barrier)
        {
            return Err(self.qualifiers.bad_combination());
        }
        let reduce = self.bulk_reduction(rank.is_some())?;
        let multicasts = on_barrier && self.qualifiers.take("multicast::cluster");
        let signals_pair =
            on_barrier && rank.is_some() && self.qualifiers.choose(CTA_GROUPS) == Some(true);
        let extras =
            [rank.is_none(), on_barrier, on_barrier && mode == BoxMode::Im2col, multicasts];
        let terms = self.counted_operands(2 + extras.iter().filter(|&&has| has).count())?;
        let mut rest = terms[2..].iter();
        let [bytes, barrier, offsets, ranks] =
            extras.map(|has| if has { rest.next() } else { None });
        let copy = AsyncCopy {
            destination: self.copy_end(&terms[0], to, rank, (mode, None))?,
            source: self.copy_end(&terms[1], from, rank, (mode, offsets))?,
            mode,
            signals_pair,
            bytes: bytes.map_or(Ok(ZERO), |bytes| self.word(bytes))?,
            bytes_read: None,
            align: if rank.is_some() { BOX_ALIGNMENT } else { BULK_ALIGNMENT },
            reduce,
            multicast: ranks
                .map(|ranks| self.read(ranks, Type::U16))
                .transpose()?
                .map(|mask| mask[0]),
            proxy: Proxy::Async,
            completion: match barrier {
                Some(barrier) => Completion::Barrier(self.address(barrier, to)?),
                None => Completion::Group(Queue::Bulk),
            },
        };
        self.ir.emit(Op::Copy(Box::new(copy)));
        Ok(())
    }

    fn bulk_prefetch(&mut self) -> Lowered {
        let [from, bytes] = self.operands()?;
        let (from, bytes) = (self.address(from, Space::Global)?, self.word(bytes)?);
        let start = self.ir.word(IntegerOp::Add, from.low, from.offset as u32);
        let both = self.ir.word(IntegerOp::Or, start, bytes);
        let rule = "the address and the size of a bulk prefetch must be multiples of 16 bytes";
        self.require_aligned(both, BULK_ALIGNMENT.into(), rule);
        Ok(())
    }

    /// A tensor's map gives its type.
    fn bulk_reduction(&mut self, of_tensor: bool) -> Parsed<Option<(AtomicOp, Type)>> {
        if !self.qualifiers.take("reduce") {
            return Ok(None);
        }
        let op = self.qualifiers.one_of(REDUCTIONS)?;
        let (op, ty) = if of_tensor { (op, Type::U32.into()) } else { self.atomic_type(op)? };
        Ok(Some((op, ty.element)))
    }

    /// With a rank, the end in global memory is `[map, {coordinates}]`.
    fn copy_end(
        &mut self,
        term: Arg<'a>,
        space: Space,
        rank: Option<usize>,
        (mode, offsets): (BoxMode, Option<Arg<'a>>),
    ) -> Parsed<CopyEnd> {
        let Some(rank) = rank.filter(|_| space == Space::Global) else {
            return self.address(term, space).map(CopyEnd::Memory);
        };
        match &term.form {
            Form::Address(inside) if let [map, coordinates] = &inside[..] => {
                let count = if mode == BoxMode::Rows { 5 } else { rank };
                let mut coordinates = self.read_all(self.list(coordinates, count)?, Type::I32)?;
                if let Some(offsets) = offsets {
                    coordinates.extend(self.read_all(self.list(offsets, rank - 2)?, Type::U16)?);
                } else if mode == BoxMode::Im2col {
                    coordinates.resize(2 * rank - 2, ZERO);
                }
                Ok(CopyEnd::Tensor { map: self.bare_address(map, Space::Generic)?, coordinates })
            }
            _ => {
                Err(self
                    .error(term.text, "expected a tensor map and coordinates, as `[map, {x, y}]`"))
            }
        }
    }
}
