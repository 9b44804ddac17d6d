//! Global memory, lent to all the workers at once.
//!
//! A buffer's first access decides how it is lent. One that is read is shared as it is, and is not
//! tracked at all; if it is then written, the launch starts again with it tracked. One that is
//! written is cut into [`Block`]s, each behind a lock of its own.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock};

use warpsift_ir::Buffer;

use super::block::{BLOCK_LINES, Block};
use super::{Doubt, Proved};
use crate::memory::{AddressMap, Global, SavedPage};

const NO_PANIC: &str = "no worker panics";

pub struct Ledger<'m> {
    pub addresses: &'m AddressMap,
    accounts: Vec<Account<'m>>,
}

struct Account<'m> {
    /// The host's addresses of its bytes.
    extent: Range<usize>,
    /// Until its first access.
    unused: Mutex<Option<&'m mut Buffer>>,
    view: OnceLock<View<'m>>,
}

enum View<'m> {
    Read(&'m Buffer),
    Tracked(Vec<Mutex<Block<'m>>>),
}

/// Holds the lock of the block that it was last asked for, as the next line is likely there too.
pub struct Cursor<'l, 'm> {
    ledger: &'l Ledger<'m>,
    held: Option<((u32, usize), MutexGuard<'l, Block<'m>>)>,
}

impl<'m> Ledger<'m> {
    pub fn new(memory: &'m mut Global, tracked: &[usize]) -> Self {
        let account = |buffer: &'m mut Buffer| Account {
            extent: buffer.bytes.as_ptr_range().start.addr()
                ..buffer.bytes.as_ptr_range().end.addr(),
            unused: Mutex::new(Some(buffer)),
            view: OnceLock::new(),
        };
        let accounts = memory.buffers.iter_mut().map(account).collect();
        let ledger = Ledger { addresses: &memory.addresses, accounts };
        for &buffer in tracked {
            ledger.view(buffer, true);
        }
        ledger
    }

    #[inline(always)]
    fn view(&self, index: usize, is_write: bool) -> &View<'m> {
        let account = &self.accounts[index];
        account.view.get_or_init(|| {
            let buffer = account.unused.lock().expect(NO_PANIC).take().expect("it is lent once");
            match is_write {
                true => View::Tracked(Block::all_of(index, buffer).map(Mutex::new).collect()),
                false => View::Read(buffer),
            }
        })
    }

    #[inline(always)]
    pub fn extent(&self, buffer: usize) -> &Range<usize> {
        &self.accounts[buffer].extent
    }

    /// The buffer, unless it is tracked, and so must be read through an overlay.
    #[inline(always)]
    pub fn will_read(&self, buffer: usize) -> Option<&'m Buffer> {
        match self.view(buffer, false) {
            View::Read(buffer) => Some(buffer),
            View::Tracked(_) => None,
        }
    }

    #[inline(always)]
    pub fn will_write(&self, buffer: usize) -> Proved {
        match self.view(buffer, true) {
            View::Read(_) => Err(Doubt::Untracked(buffer as u32)),
            View::Tracked(_) => Ok(()),
        }
    }

    /// A thread may have only one at a time.
    #[inline(always)]
    pub fn cursor(&self) -> Cursor<'_, 'm> {
        Cursor { ledger: self, held: None }
    }

    /// Ends the loan, with what the written pages held before it.
    pub fn into_saved_pages(self) -> Vec<SavedPage> {
        let views = self.accounts.into_iter().filter_map(|account| account.view.into_inner());
        let blocks = views.flat_map(|view| match view {
            View::Read(_) => Vec::new(),
            View::Tracked(blocks) => blocks,
        });
        blocks.flat_map(|block| block.into_inner().expect(NO_PANIC).into_saved_pages()).collect()
    }
}

impl<'m> Cursor<'_, 'm> {
    /// The block that holds a line of a tracked buffer.
    #[inline(always)]
    pub fn block(&mut self, buffer: u32, line: u32) -> &mut Block<'m> {
        let wanted = (buffer, line as usize / BLOCK_LINES);
        if self.held.as_ref().is_none_or(|(held, _)| *held != wanted) {
            self.move_to(wanted);
        }
        &mut self.held.as_mut().expect("it has just been locked").1
    }

    #[inline(never)]
    fn move_to(&mut self, (buffer, block): (u32, usize)) {
        self.held = None;
        let Some(View::Tracked(blocks)) = self.ledger.accounts[buffer as usize].view.get() else {
            unreachable!("only tracked buffers have lines")
        };
        self.held = Some(((buffer, block), blocks[block].lock().expect(NO_PANIC)));
    }
}
