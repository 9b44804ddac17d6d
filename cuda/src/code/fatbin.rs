//! The container that nvcc embeds for each source.
//!
//! It is a header and a list of entries. Each entry has a header of its own and holds machine code
//! or PTX for one architecture, plain or compressed. The layout is observed, and not documented.

use std::io::Read;

use warpsift_device::Answer;
use warpsift_ir::InputError;

pub const MAGIC: u32 = 0xba55_ed50;
const HEADER_BYTES: u64 = 16;
const ENTRY_HEADER_BYTES: u64 = 64;
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// Compiled for `sm_90a` rather than `sm_90`.
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const MAX_PLAIN_BYTES: u64 = 256 << 20;

/// Gives so many bytes at an address.
pub type Reader<'a> = &'a dyn Fn(u64, u64) -> Answer<Vec<u8>>;

#[derive(Clone)]
pub struct Entry {
    pub is_ptx: bool,
    /// Such as 90.
    pub architecture: u32,
    pub payload: Payload,
    flags: u64,
    plain_bytes: u64,
}

#[derive(Clone)]
pub enum Payload {
    /// Where it lies, and its size.
    At(u64, u64),
    Bytes(Vec<u8>),
}

fn field(bytes: &[u8], at: usize, size: usize) -> u64 {
    bytes[at..at + size].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn damaged() -> InputError {
    InputError::new("the device code in the program is in a form that cannot be read")
}

/// The size of the container that has this header.
pub fn bytes_of([_, entries]: [u64; 2]) -> u64 {
    HEADER_BYTES.saturating_add(entries)
}

/// From the most general to the most specific.
pub fn entries(read: Reader, container: u64) -> Answer<Vec<Entry>> {
    let header = read(container, HEADER_BYTES)?;
    let end = container.saturating_add(bytes_of([0, field(&header, 8, 8)]));
    if field(&header, 0, 4) != u64::from(MAGIC) || end > i64::MAX as u64 {
        Err(damaged())?;
    }
    let (mut entries, mut at) = (Vec::new(), container + HEADER_BYTES);
    while at < end {
        let header = read(at, ENTRY_HEADER_BYTES)?;
        let (start, padded) = (at + field(&header, 4, 4), field(&header, 8, 8));
        if start < at + ENTRY_HEADER_BYTES || start.saturating_add(padded) > end {
            Err(damaged())?;
        }
        let (kind, flags) = (field(&header, 0, 2), field(&header, 40, 8));
        let bytes =
            if flags & (LZ4 | ZSTD) == 0 { padded } else { padded.min(field(&header, 16, 4)) };
        entries.extend([PTX, CUBIN].contains(&kind).then(|| Entry {
            is_ptx: kind == PTX,
            architecture: field(&header, 28, 4) as u32,
            payload: Payload::At(start, bytes),
            flags,
            plain_bytes: field(&header, 56, 8).min(MAX_PLAIN_BYTES),
        }));
        at = start + padded;
    }
    entries.sort_by_key(|entry| (entry.architecture, entry.flags & ARCHITECTURE_SPECIFIC));
    Ok(entries)
}

impl Entry {
    /// For code that came in no container.
    pub fn plain(is_ptx: bool, architecture: u32, bytes: Vec<u8>) -> Self {
        Entry { is_ptx, architecture, payload: Payload::Bytes(bytes), flags: 0, plain_bytes: 0 }
    }

    pub fn unpack(&self, payload: Vec<u8>) -> Result<Vec<u8>, InputError> {
        if self.flags & ZSTD != 0 {
            let decoder =
                ruzstd::decoding::StreamingDecoder::new(&payload[..]).map_err(|_| damaged())?;
            let mut plain = Vec::new();
            decoder.take(self.plain_bytes).read_to_end(&mut plain).map_err(|_| damaged())?;
            Ok(plain)
        } else if self.flags & LZ4 != 0 {
            lz4_flex::block::decompress(&payload, self.plain_bytes as usize).map_err(|_| damaged())
        } else {
            Ok(payload)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(kind: u8, architecture: u8, flags: u64, payload: &[u8]) -> Vec<u8> {
        let mut header = vec![0; 64];
        (header[0], header[4], header[28], header[56]) = (kind, 64, architecture, 16);
        (header[8], header[16]) = (payload.len() as u8, payload.len() as u8);
        header[40..48].copy_from_slice(&flags.to_le_bytes());
        [&header, payload].concat()
    }

    fn contents(body: &[u8]) -> Option<Vec<Vec<u8>>> {
        let whole = [&u64::from(MAGIC).to_le_bytes(), &body.len().to_le_bytes(), body].concat();
        let read = |at: u64, count: u64| -> Answer<Vec<u8>> {
            Ok(whole.get(at as usize..(at + count) as usize).ok_or_else(damaged)?.to_vec())
        };
        let unpack = |entry: Entry| match entry.payload {
            Payload::At(at, count) => entry.unpack(read(at, count).ok()?).ok(),
            Payload::Bytes(_) => None,
        };
        entries(&read, 0).ok()?.into_iter().map(unpack).collect()
    }

    #[test]
    fn entries_are_ranked_and_unpacked_and_other_kinds_are_passed_over() {
        let entries = [
            entry(1, 90, ARCHITECTURE_SPECIFIC | LZ4, &lz4_flex::block::compress(b"specific")),
            entry(8, 100, 0, b"for the linker"),
            entry(1, 90, 0, b"general"),
        ];
        assert_eq!(contents(&entries.concat()).unwrap(), [&b"general"[..], b"specific"]);
    }

    #[test]
    fn an_entry_that_is_cut_short_or_empty_is_refused() {
        let whole = entry(1, 90, 0, b"text");
        assert!((1..whole.len()).all(|length| contents(&whole[..length]).is_none()));
        assert!(contents(&[0; 64]).is_none());
        let endless = [u64::from(MAGIC), u64::MAX, 64 << 32, u64::MAX].map(u64::to_le_bytes);
        let read = |at, _| Ok([&endless.as_flattened()[at as usize..], &[0; 64]].concat());
        assert!(entries(&read, 0).is_err());
    }
}
