//! Moves the bytes of one record a plane at a time, when nothing is marked. The general path moves
//! a lane at a time.

use bitvec::field::BitField;
use warpsift_ir::{Operand, Reg};

use super::Context;
use super::memory::Memory;
use super::position::At;
use super::region::Region;
use super::transfer::Transfer;
use crate::bits::ones;
use crate::code::plane;
use crate::detect::{Detector, LINE_BYTES, Mark, Record, words_of};

/// Whether a transfer fills whole words or starts one, and no stale address marks its data.
fn is_simple(detector: &Detector, transfer: &Transfer) -> bool {
    transfer.start == 0
        && (transfer.size <= 2 || transfer.size.is_multiple_of(4))
        && !detector.incidents.has_stale_reads
}

fn is_unmarked(memory: &Memory, region: Region, line: usize, bytes: u64) -> bool {
    match region {
        Region::Shared(slot) => ones(words_of(bytes))
            .all(|word| memory.shareds[slot].memory.marks[line * LINE_BYTES / 4 + word].is_clean()),
        Region::Buffer(index) => {
            memory.global.buffers[index as usize].unwritten.as_ref().is_none_or(|bits| {
                bits[line * LINE_BYTES..bits.len().min((line + 1) * LINE_BYTES)].load_le::<u64>()
                    & bytes
                    == 0
            })
        }
    }
}

/// Returns whether it could make the load.
pub(super) fn load_unmarked(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    regs: &[Reg],
    region: Region,
    line: usize,
    record: &Record,
) -> bool {
    if !is_simple(&cx.detector, transfer) || !is_unmarked(&cx.memory, region, line, record.bytes) {
        return false;
    }
    let bytes = match region {
        Region::Buffer(index) => {
            &cx.memory.global.buffers[index as usize].bytes[line * LINE_BYTES..]
        }
        Region::Shared(slot) => &cx.memory.shareds[slot].memory.bytes[line * LINE_BYTES..],
    };
    let warp = &mut cx.threads.ctas[at.slot].warps[at.warp];
    for (word, &reg) in regs.iter().enumerate() {
        let words = warp.registers.plane_mut(reg);
        for (lane, start) in record.starts() {
            words[lane] = match transfer.size {
                1 => bytes[start].into(),
                2 => u16::from_le_bytes([bytes[start], bytes[start + 1]]).into(),
                _ => bytemuck::pod_read_unaligned(&bytes[start + 4 * word..][..4]),
            };
        }
        warp.marks.set(reg, record.lanes, Mark::CLEAN);
    }
    true
}

/// Returns whether it could make the store, and then notes in the record what changed.
pub(super) fn store_unmarked(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    words: &[Operand],
    region: Region,
    line: usize,
    record: &mut Record,
) -> bool {
    let marks = &cx.threads.warp(at).marks;
    if !is_simple(&cx.detector, transfer)
        || words.iter().any(|&word| marks.lanes(plane(word)) & record.lanes != 0)
    {
        return false;
    }
    let base = line * LINE_BYTES;
    let bytes = match region {
        Region::Buffer(index) => {
            let end = cx.memory.global.buffers[index as usize].bytes.len().min(base + LINE_BYTES);
            cx.memory.global.will_write(index as usize, base..end);
            let buffer = &mut cx.memory.global.buffers[index as usize];
            if let Some(bits) = buffer.unwritten.as_mut().map(|bits| &mut bits[base..end]) {
                bits.store_le(bits.load_le::<u64>() & !record.bytes);
            }
            &mut buffer.bytes[base..]
        }
        Region::Shared(slot) => {
            let memory = &mut cx.memory.shareds[slot].memory;
            for word in ones(words_of(record.bytes)) {
                let mark = &mut memory.marks[base / 4 + word];
                *mark = mark.keep(!(record.bytes >> (4 * word)) as u32);
            }
            &mut memory.bytes[base..]
        }
    };
    let registers = &cx.threads.ctas[at.slot].warps[at.warp].registers;
    for (word, &operand) in words.iter().enumerate() {
        let words = registers.plane(plane(operand));
        for (lane, start) in record.starts().map(|(lane, start)| (lane, start + 4 * word)) {
            let new = words[lane].to_le_bytes();
            let changed = match transfer.size {
                size @ ..4 => super::marked::overwrite(&mut bytes[start..start + size], &new),
                _ => super::marked::overwrite(&mut bytes[start..start + 4], &new),
            };
            record.current |= changed << start;
        }
    }
    cx.memory.has_changed |= record.current != 0;
    true
}
