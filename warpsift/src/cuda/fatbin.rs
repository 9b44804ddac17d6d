//! Takes the PTX out of the container that nvcc embeds for each source.
//!
//! A container is a header and a list of entries. Each entry has a header of its own and holds
//! machine code or PTX for one architecture, plain or compressed.

use std::io::Read;

use warpsift_ir::InputError;

pub const HEADER_BYTES: u64 = 16;
const MAGIC: u64 = 0xba55_ed50;
const PTX: u64 = 1;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// Compiled for `sm_90a` rather than `sm_90`.
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const MAX_PTX_BYTES: u64 = 256 << 20;

pub struct Entry {
    /// Such as 90.
    pub architecture: u32,
    flags: u64,
    plain_bytes: u64,
    payload: Vec<u8>,
}

fn field(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    let field = bytes.get(at..at + size)?;
    Some(field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

pub fn damaged() -> InputError {
    InputError::new("the device code in the program is in a form that cannot be read")
}

/// The size of the entries that follow this header.
pub fn entries_bytes(header: &[u8]) -> Option<u64> {
    field(header, 8, 8).filter(|_| field(header, 0, 4) == Some(MAGIC))
}

/// The entries that hold PTX, from the most general to the most specific.
pub fn ptx_entries(mut rest: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (header, after) = rest.split_at_checked(field(rest, 4, 4)? as usize)?;
        let (padded, next) = after.split_at_checked(field(header, 8, 8)? as usize)?;
        if field(header, 0, 2)? == PTX {
            let flags = field(header, 40, 8)?;
            let payload = match flags & (LZ4 | ZSTD) {
                0 => padded,
                _ => padded.get(..field(header, 16, 4)? as usize)?,
            };
            entries.push(Entry {
                architecture: field(header, 28, 4)? as u32,
                flags,
                plain_bytes: field(header, 56, 8)?.min(MAX_PTX_BYTES),
                payload: payload.to_vec(),
            });
        }
        rest = next;
    }
    entries.sort_by_key(|entry| (entry.architecture, entry.flags & ARCHITECTURE_SPECIFIC));
    Some(entries)
}

impl Entry {
    pub fn text(&self) -> Option<String> {
        let mut plain = Vec::new();
        if self.flags & ZSTD != 0 {
            let decoder = ruzstd::decoding::StreamingDecoder::new(&self.payload[..]).ok()?;
            decoder.take(self.plain_bytes).read_to_end(&mut plain).ok()?;
        } else if self.flags & LZ4 != 0 {
            plain = lz4_flex::block::decompress(&self.payload, self.plain_bytes as usize).ok()?;
        } else {
            plain.clone_from(&self.payload);
        }
        Some(String::from_utf8_lossy(&plain).trim_end_matches('\0').to_owned())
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

    #[test]
    fn ptx_is_ranked_and_unpacked_and_machine_code_is_passed_over() {
        let entries = [
            entry(1, 90, ARCHITECTURE_SPECIFIC | LZ4, &lz4_flex::block::compress(b"specific")),
            entry(2, 100, 0, b"machine code"),
            entry(1, 90, 0, b"general\0"),
        ];
        let found = ptx_entries(&entries.concat()).unwrap();
        let texts = Vec::from_iter(found.iter().map(|entry| entry.text().unwrap()));
        assert_eq!(texts, ["general", "specific"]);
    }

    #[test]
    fn an_entry_that_is_cut_short_or_empty_is_refused() {
        let whole = entry(1, 90, 0, b"text");
        assert!((1..whole.len()).all(|length| ptx_entries(&whole[..length]).is_none()));
        assert!(ptx_entries(&[0; 64]).is_none());
    }
}
