//! The arguments and results that a call passes by address.

use warpsift_device::{Answer, CAPACITY, Code, Host};

use super::Process;
use super::memory::PAGE_BYTES;

impl Process<'_> {
    pub fn read(&self, address: u64, count: u64) -> Answer<Vec<u8>> {
        // A wild count is refused before any memory is set aside for it.
        if count > PAGE_BYTES {
            Code::InvalidValue.unless(count <= CAPACITY, "the size is more than a device holds")?;
            self.read_into(address.saturating_add(count - 1), &mut [0])?;
        }
        let mut bytes = vec![0; count as usize];
        self.read_into(address, &mut bytes)?;
        Ok(bytes)
    }

    pub fn read_words(&self, address: u64, count: u64) -> Answer<Vec<u64>> {
        let bytes = self.read(address, count.saturating_mul(8))?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }

    pub fn read_ints(&self, address: u64, count: u64) -> Answer<Vec<u32>> {
        let bytes = self.read(address, count.saturating_mul(4))?;
        Ok(bytes.as_chunks().0.iter().map(|int| u32::from_le_bytes(*int)).collect())
    }

    /// The first words of a struct.
    pub fn words<const N: usize>(&self, address: u64) -> Answer<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read_into(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    pub fn ints<const N: usize>(&self, address: u64) -> Answer<[u32; N]> {
        let mut ints = [[0; 4]; N];
        self.read_into(address, ints.as_flattened_mut())?;
        Ok(ints.map(u32::from_le_bytes))
    }

    pub fn read_string(&self, address: u64) -> Answer<String> {
        let mut text = Vec::new();
        loop {
            let at = address + text.len() as u64;
            let page = self.read(at, PAGE_BYTES - at % PAGE_BYTES)?;
            text.extend(page.iter().take_while(|&&byte| byte != 0));
            if page.contains(&0) {
                return Ok(String::from_utf8_lossy(&text).into_owned());
            }
        }
    }

    pub fn write_words(&self, address: u64, words: &[u64]) -> Answer {
        self.write(address, &Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))
    }

    pub fn write_word(&self, address: u64, word: u64) -> Answer {
        self.write(address, &word.to_le_bytes())
    }

    pub fn write_int(&self, address: u64, int: u32) -> Answer {
        self.write(address, &int.to_le_bytes())
    }

    /// For a result that the program need not ask for.
    pub fn offer_word(&self, address: u64, word: u64) -> Answer {
        if address == 0 { Ok(()) } else { self.write_word(address, word) }
    }

    pub fn offer_int(&self, address: u64, int: u32) -> Answer {
        if address == 0 { Ok(()) } else { self.write_int(address, int) }
    }

    /// As much of a text as fits in so many bytes, with its terminator.
    pub fn write_string(&self, address: u64, room: u32, text: &str) -> Answer {
        let kept = &text.as_bytes()[..text.len().min(room.saturating_sub(1) as usize)];
        self.write(address, &[kept, b"\0"].concat()[..(room as usize).min(kept.len() + 1)])
    }
}
