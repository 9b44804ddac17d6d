//! Global memory, lent to all the workers at once.
//!
//! A buffer's first access decides how it is lent. One that is read is shared as it is, and is not
//! tracked at all; if it is then written, the launch starts again with it tracked. One that is
//! written is cut into [`Block`]s, each behind a lock of its own, unless it holds nothing but
//! [`Words`] for atomics.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock};

use warpsift_ir::Buffer;

use super::block::{Block, LazyBlock};
use super::overlap::History;
use super::run::BLOCK_LINES;
use super::setup::Setup;
use super::words::Words;
use super::{Doubt, Proved, RerunSetting};
use crate::memory::{AddressMap, Global, SavedPage, Written};

pub const NO_PANIC: &str = "no worker panics";

pub struct Buffers<'m> {
    pub addresses: &'m AddressMap,
    shelves: Vec<Shelf<'m>>,
    /// By earlier launches.
    pub written: Written<'m>,
    constants: Vec<u64>,
}

/// A launch touches few of a program's buffers, so their loans are made a shelf at a time, on demand.
struct Shelf<'m> {
    unused: Mutex<&'m mut [Buffer]>,
    loans: OnceLock<Vec<Loan<'m>>>,
}

const SHELF_BUFFERS: usize = 32;

struct Loan<'m> {
    /// Its address on the device, and the host's addresses of its bytes.
    address: u64,
    extent: Range<usize>,
    is_recorded: bool,
    is_constant: bool,
    /// Until its first access.
    unused: Mutex<Option<&'m mut Buffer>>,
    view: OnceLock<View<'m>>,
}

enum View<'m> {
    Read(&'m Buffer),
    Blocks(Vec<Mutex<LazyBlock<'m>>>),
    Words(Mutex<Words<'m>>),
}

/// Holds the lock of the block that it was last asked for, as the next line is likely there too.
pub struct Cursor<'l, 'm> {
    buffers: &'l Buffers<'m>,
    held: Option<((u32, usize), MutexGuard<'l, LazyBlock<'m>>)>,
}

impl<'m> Buffers<'m> {
    pub fn lend(memory: &'m mut Global, setup: &Setup, history: &mut History) -> Self {
        let (all, addresses, written) = memory.parts();
        let shelf = |buffers| Shelf { unused: Mutex::new(buffers), loans: OnceLock::new() };
        let shelves = all.chunks_mut(SHELF_BUFFERS).map(shelf).collect();
        let constants = Vec::from_iter(setup.plan.constants.iter().copied());
        let mut buffers = Buffers { addresses, shelves, written, constants };
        for &buffer in &setup.rerun_settings.recorded {
            let loan = buffers.loan_mut(buffer as usize);
            let mut kept = history.take_records(buffer).into_iter();
            let resume = |(number, mut block): (usize, LazyBlock<'m>)| {
                block.set_up(buffer as usize, number).meetings = kept.next().unwrap_or_default();
                Mutex::new(block)
            };
            let blocks = LazyBlock::all_of(loan.take()).enumerate().map(resume).collect();
            (loan.is_recorded, loan.view) = (true, View::Blocks(blocks).into());
        }
        buffers
    }

    #[inline(always)]
    fn loan(&self, buffer: usize) -> &Loan<'m> {
        let shelf = &self.shelves[buffer / SHELF_BUFFERS];
        &shelf.loans.get_or_init(|| shelf.lend(&self.constants))[buffer % SHELF_BUFFERS]
    }

    fn loan_mut(&mut self, buffer: usize) -> &mut Loan<'m> {
        self.loan(buffer);
        let loans = self.shelves[buffer / SHELF_BUFFERS].loans.get_mut();
        &mut loans.expect("they have just been made")[buffer % SHELF_BUFFERS]
    }

    #[inline(always)]
    fn view(&self, index: usize, is_tracked: impl FnOnce() -> bool) -> &View<'m> {
        let loan = self.loan(index);
        loan.view.get_or_init(|| match !loan.is_constant && is_tracked() {
            true => View::in_blocks(loan.take()),
            false => View::Read(loan.take()),
        })
    }

    pub fn address(&self, buffer: usize) -> u64 {
        self.loan(buffer).address
    }

    #[inline(always)]
    pub fn extent(&self, buffer: usize) -> &Range<usize> {
        &self.loan(buffer).extent
    }

    /// Its accesses go straight to memory, and each leaves a record.
    #[inline(always)]
    pub fn is_recorded(&self, buffer: usize) -> bool {
        self.loan(buffer).is_recorded
    }

    /// The buffer, unless it is in blocks.
    #[inline(always)]
    pub fn will_read(&self, buffer: usize, setup: &Setup) -> Proved<Option<&'m Buffer>> {
        match self.view(buffer, || setup.rerun_settings.written.contains(&(buffer as u32))) {
            View::Read(buffer) => Ok(Some(buffer)),
            View::Blocks(_) => Ok(None),
            View::Words(_) => Err(RerunSetting::Mixed(buffer as u32).into()),
        }
    }

    /// For a strong access of one word for each lane, with no message. `None` if it is in blocks.
    pub fn will_update(
        &self,
        buffer: usize,
        bytes: usize,
        setup: &Setup,
    ) -> Proved<Option<MutexGuard<'_, Words<'m>>>> {
        let (loan, rerun_settings) = (self.loan(buffer), setup.rerun_settings);
        let view = loan.view.get_or_init(|| {
            let is_mixed = rerun_settings.mixed.contains(&(buffer as u32))
                || rerun_settings.written.contains(&(buffer as u32));
            let lent = loan.take();
            if loan.is_constant {
                return View::Read(lent);
            }
            match is_mixed
                || setup.topology.plans.len() > 1
                || lent.unwritten.as_ref().is_some_and(|bits| bits.any())
            {
                true => View::in_blocks(lent),
                false => View::Words(Mutex::new(Words::new(buffer, lent, bytes))),
            }
        });
        let View::Words(words) = view else { return self.will_write(buffer).map(|()| None) };
        let words = Some(words.lock().expect(NO_PANIC)).filter(|words| words.bytes == bytes);
        Ok(Some(words.ok_or(RerunSetting::Mixed(buffer as u32))?))
    }

    #[inline(always)]
    pub fn will_write(&self, buffer: usize) -> Proved {
        match self.view(buffer, || true) {
            View::Read(_) if self.loan(buffer).is_constant => Err(Doubt::Restriction.into()),
            View::Read(_) => Err(RerunSetting::Written(buffer as u32).into()),
            View::Blocks(_) => Ok(()),
            View::Words(_) => Err(RerunSetting::Mixed(buffer as u32).into()),
        }
    }

    /// A thread may have only one at a time.
    #[inline(always)]
    pub fn cursor(&self) -> Cursor<'_, 'm> {
        Cursor { buffers: self, held: None }
    }

    /// Ends the loan, with what the written pages held before it.
    pub fn give_back(self, setup: &Setup, history: &mut History) -> Vec<SavedPage> {
        let mut saved = Vec::new();
        let shelves = (0..).step_by(SHELF_BUFFERS).zip(self.shelves);
        let made =
            shelves.filter_map(|(first, shelf)| Some((first..).zip(shelf.loans.into_inner()?)));
        for (buffer, loan) in made.flatten() {
            match loan.view.into_inner() {
                None => {}
                Some(View::Read(_)) => history.add_reader(setup, buffer),
                Some(View::Words(words)) => {
                    saved.append(&mut words.into_inner().expect(NO_PANIC).saved)
                }
                Some(View::Blocks(blocks)) => {
                    for (number, block) in blocks.into_iter().enumerate() {
                        let Some(mut block) = block.into_inner().expect(NO_PANIC).block else {
                            continue;
                        };
                        saved.append(&mut block.saved);
                        history.add_block(setup, (buffer, number), *block);
                    }
                }
            }
        }
        saved
    }
}

impl<'m> Shelf<'m> {
    #[cold]
    fn lend(&self, constants: &[u64]) -> Vec<Loan<'m>> {
        let loan = |buffer: &'m mut Buffer| Loan {
            address: buffer.address,
            extent: buffer.bytes.as_ptr_range().start.addr()
                ..buffer.bytes.as_ptr_range().end.addr(),
            is_recorded: false,
            is_constant: constants.contains(&buffer.address),
            unused: Mutex::new(Some(buffer)),
            view: OnceLock::new(),
        };
        std::mem::take(&mut *self.unused.lock().expect(NO_PANIC)).iter_mut().map(loan).collect()
    }
}

impl<'m> View<'m> {
    fn in_blocks(buffer: &'m mut Buffer) -> Self {
        View::Blocks(LazyBlock::all_of(buffer).map(Mutex::new).collect())
    }
}

impl<'m> Loan<'m> {
    fn take(&self) -> &'m mut Buffer {
        self.unused.lock().expect(NO_PANIC).take().expect("it is lent once")
    }
}

impl<'m> Cursor<'_, 'm> {
    #[inline(always)]
    pub fn is_recorded(&self, buffer: usize) -> bool {
        self.buffers.is_recorded(buffer)
    }

    /// The block that holds a line of a buffer that is in blocks.
    #[inline(always)]
    pub fn block(&mut self, buffer: u32, line: u32) -> &mut Block<'m> {
        let wanted = (buffer, line as usize / BLOCK_LINES);
        if self.held.as_ref().is_none_or(|(held, _)| *held != wanted) {
            self.move_to(wanted);
        }
        self.held.as_mut().and_then(|held| held.1.block.as_mut()).expect("it has just been set up")
    }

    #[inline(never)]
    fn move_to(&mut self, (buffer, block): (u32, usize)) {
        self.held = None;
        let Some(View::Blocks(blocks)) = self.buffers.loan(buffer as usize).view.get() else {
            unreachable!("only buffers in blocks have lines")
        };
        let mut locked = blocks[block].lock().expect(NO_PANIC);
        locked.set_up(buffer as usize, block);
        self.held = Some(((buffer, block), locked));
    }
}
