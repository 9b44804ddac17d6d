//! Commits what CTAs did to global memory, and finds the bytes that two of them contest.
//!
//! Nothing that the sieve accepts orders one CTA against another. So a written byte belongs to one
//! CTA, unless all its writes are equal stores of one step, or reductions of one class.

use warpsift_ir::Buffer;

use super::footprint::words_of;
use super::overlay::{LINE_BYTES, Line, Overlay, SEVERAL_STORES, Use, unwritten_in};
use super::reductions::{Class, Reduction};
use super::{Doubt, Proved, doubt_unless};
use crate::bits::{little_endian, low_bits, ones};
use crate::code::Pc;
use crate::memory::Global;

pub struct Ledger {
    pub uses: Vec<Use>,
    accounts: Vec<Account>,
}

/// Bitmaps of a buffer's bytes, each empty until it is needed.
#[derive(Clone, Default)]
struct Account {
    written: Vec<u64>,
    read: Vec<u64>,
    reduced: Vec<(Class, Vec<u64>)>,
    /// The step of every store so far.
    store: Option<Pc>,
}

#[inline(always)]
fn bits_at(bitmap: &[u64], line: usize) -> u64 {
    bitmap.get(line).copied().unwrap_or(0)
}

#[inline(always)]
fn add_bits(bitmap: &mut Vec<u64>, buffer: &Buffer, line: usize, bits: u64) {
    if bitmap.is_empty() {
        *bitmap = vec![0; buffer.bytes.len().div_ceil(LINE_BYTES)];
    }
    bitmap[line] |= bits;
}

impl Account {
    /// The bytes of a line that reductions of any other class have touched.
    #[inline(always)]
    fn reduced(&self, line: usize, own: Option<Class>) -> u64 {
        let others = self.reduced.iter().filter(|(class, _)| Some(*class) != own);
        others.fold(0, |all, (_, bitmap)| all | bits_at(bitmap, line))
    }
}

impl Ledger {
    pub fn new(uses: Vec<Use>) -> Self {
        Ledger { accounts: vec![Account::default(); uses.len()], uses }
    }

    /// Empties the overlay, but for a short log of reductions: more may be folded into those.
    pub fn commit(&mut self, overlay: &mut Overlay, memory: &mut Global) -> Proved {
        for (buffer, (all, &own)) in self.uses.iter_mut().zip(&overlay.uses).enumerate() {
            if own != Use::Unused {
                doubt_unless(*all == Use::Unused || *all == own, Doubt::Untracked(buffer as u32))?;
                *all = own;
            }
        }
        overlay.lines.iter().try_for_each(|line| self.commit_line(line, memory))?;
        overlay.lines.clear();
        if overlay.reductions.is_full() { self.commit_reductions(overlay, memory) } else { Ok(()) }
    }

    pub fn commit_reductions(&mut self, overlay: &mut Overlay, memory: &mut Global) -> Proved {
        overlay.reductions.log.drain(..).try_for_each(|entry| self.reduce(&entry, memory))
    }

    #[inline(always)]
    fn commit_line(&mut self, line: &Line, memory: &mut Global) -> Proved {
        let (index, number) = (line.index as usize, line.buffer as usize);
        let (account, buffer) = (&mut self.accounts[number], &memory.buffers[number]);
        let (written, reduced) = (bits_at(&account.written, index), account.reduced(index, None));
        let read = bits_at(&account.read, index);
        let contested = line.read & (written | reduced) | line.written & (read | reduced);
        doubt_unless(contested == 0, Doubt::Race)?;
        if line.read != 0 {
            add_bits(&mut account.read, buffer, index, line.read);
        }
        if line.written == 0 {
            return Ok(());
        }
        let is_only_store = account.store.is_none_or(|store| store == line.store);
        account.store = Some(if is_only_store { line.store } else { SEVERAL_STORES });
        let is_equal = |byte: usize| {
            account.store != Some(SEVERAL_STORES)
                && buffer.bytes[index * LINE_BYTES + byte] == line.data[byte]
        };
        doubt_unless(ones(line.written & written).all(is_equal), Doubt::Race)?;
        add_bits(&mut account.written, buffer, index, line.written);
        write_line(line, memory);
        Ok(())
    }

    fn reduce(&mut self, entry: &Reduction, memory: &mut Global) -> Proved {
        let (number, class) = (entry.buffer as usize, entry.class);
        let (account, buffer) = (&mut self.accounts[number], &memory.buffers[number]);
        let bytes = entry.offset as usize..entry.offset as usize + class.bytes();
        for (line, bits) in words_of(bytes.clone()) {
            let plain = bits_at(&account.written, line) | bits_at(&account.read, line);
            doubt_unless(bits & (plain | account.reduced(line, Some(class))) == 0, Doubt::Race)?;
            doubt_unless(bits & unwritten_in(buffer, line) == 0, Doubt::Uninitialised)?;
            match account.reduced.iter_mut().find(|(known, _)| *known == class) {
                Some((_, bitmap)) => add_bits(bitmap, buffer, line, bits),
                None => add_bits(
                    &mut account.reduced.push_mut((class, Vec::new())).1,
                    buffer,
                    line,
                    bits,
                ),
            }
        }
        memory.will_write(number, bytes.clone());
        let bytes = &mut memory.buffers[number].bytes[bytes];
        let old = little_endian(bytes) as u64;
        let new = class.combine(old, entry.value).to_le_bytes();
        bytes.iter_mut().zip(new).for_each(|(byte, new)| *byte = new);
        Ok(())
    }
}

#[inline(always)]
fn write_line(line: &Line, memory: &mut Global) {
    let start = line.index as usize * LINE_BYTES;
    memory.will_write(line.buffer as usize, start..start + 1);
    let buffer = &mut memory.buffers[line.buffer as usize];
    if line.written == u64::MAX {
        buffer.bytes[start..start + LINE_BYTES].copy_from_slice(&line.data);
    } else {
        let mut left = line.written;
        while left != 0 {
            let from = left.trailing_zeros() as usize;
            let to = from + (left >> from).trailing_ones() as usize;
            buffer.bytes[start + from..start + to].copy_from_slice(&line.data[from..to]);
            left &= !low_bits(to);
        }
    }
    if let Some(unwritten) = &mut buffer.unwritten {
        unwritten.as_raw_mut_slice()[line.index as usize] &= !line.written;
    }
}
