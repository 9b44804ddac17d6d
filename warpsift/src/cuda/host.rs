//! A running process of the program: its calls, and its memory.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use warpsift_ir::InputError;

use super::failure::{Answer, Code, Failure};
use super::wire;

const PAGE_BYTES: u64 = 4096;
/// Mappings are asked for from here up, so that addresses are the same in every run.
const FIRST_MAPPING: u64 = 0x2000_0000_0000;
/// Left empty after each mapping, so that no stray index lands in the next.
const MAPPING_GAP: u64 = 1 << 26;

/// Programs wrap their allocations in a helper or two.
const MOST_CALLERS: usize = 3;

pub struct Host {
    socket: UnixStream,
    memory: File,
    next_mapping: u64,
    /// It is waiting for a call to return, and so takes orders.
    is_calling: bool,
}

impl Host {
    pub fn new(socket: UnixStream) -> Answer<Self> {
        let [process] = wire::receive(&socket)?;
        let path = format!("/proc/{process}/mem");
        #[expect(clippy::disallowed_methods, reason = "it is a process's memory, and no file")]
        let memory = File::options().read(true).write(true).open(&path).map_err(|error| {
            InputError::new(format!("cannot reach the program's memory in {path}: {error}"))
                .with_help("warpsift needs the permission that a debugger has over its child")
        })?;
        Ok(Host { socket, memory, next_mapping: FIRST_MAPPING, is_calling: false })
    }

    /// `None` if there is no call within that time.
    pub fn next_call(&mut self, patience: Option<Duration>) -> Answer<Option<wire::Request>> {
        self.socket.set_read_timeout(patience)?;
        let request = match wire::receive(&self.socket) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            request => request?,
        };
        self.is_calling = true;
        Ok(Some(request))
    }

    pub fn answer(&mut self, value: u64) -> Answer {
        self.is_calling = false;
        Ok(wire::send(&self.socket, [wire::RETURN, value, 0, 0, 0])?)
    }

    fn order(&self, order: wire::Order, attached: &[u8]) -> Answer<u64> {
        self.socket.set_read_timeout(None)?;
        wire::send(&self.socket, order)?;
        (&self.socket).write_all(attached)?;
        Ok(wire::receive::<1>(&self.socket)?[0])
    }

    pub fn call(&self, function: u64, [a, b, c]: [u64; 3]) -> Answer {
        self.order([wire::CALL, function, a, b, c], &[]).map(drop)
    }

    /// The address of the driver's function whose name lies here, or 0.
    pub fn find(&self, name: u64) -> Answer<u64> {
        self.order([wire::FIND, name, 0, 0, 0], &[])
    }

    /// The innermost lines of the user's own that led to the call, if the program has line tables.
    pub fn callers(&self) -> Answer<Vec<(String, u32)>> {
        let backtrace = self.read_string(self.order([wire::BACKTRACE, 0, 0, 0, 0], &[])?)?;
        let place = |line: &str| {
            let place = line.trim_start().strip_prefix("at ")?;
            let (rest, last) = place.rsplit_once(':')?;
            let (file, line) = rest
                .rsplit_once(':')
                .filter(|it| it.1.parse::<u32>().is_ok())
                .unwrap_or((rest, last));
            Some((file.trim_start_matches("./").to_owned(), line.parse().ok()?))
        };
        let is_users = |(file, _): &(String, u32)| {
            warpsift_readers::owner_of(file) == warpsift_ir::Owner::User
        };
        let lines = backtrace.lines().take_while(|line| !line.contains("__libc_start"));
        Ok(lines.filter_map(place).filter(is_users).take(MOST_CALLERS).collect())
    }

    pub fn map(&mut self, bytes: u64) -> Answer<u64> {
        let address = self.order([wire::MAP, self.next_mapping, bytes, 0, 0], &[])?;
        Code::MemoryAllocation.unless(address != u64::MAX, "the host has no room")?;
        self.next_mapping += bytes.next_multiple_of(MAPPING_GAP) + MAPPING_GAP;
        Ok(address)
    }

    pub fn unmap(&self, address: u64, bytes: u64) -> Answer {
        self.order([wire::UNMAP, address, bytes, 0, 0], &[]).map(drop)
    }

    /// Prints on the program's stdout.
    pub fn print(&self, text: &str) -> Answer {
        match self.is_calling {
            _ if text.is_empty() => Ok(()),
            true => {
                self.order([wire::PRINT, text.len() as u64, 0, 0, 0], text.as_bytes()).map(drop)
            }
            false => Ok(io::stdout().write_all(text.as_bytes())?),
        }
    }

    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Answer {
        self.memory.read_exact_at(bytes, address).map_err(|error| unmapped(address, &error))
    }

    pub fn read(&self, address: u64, count: u64) -> Answer<Vec<u8>> {
        // A wild count is refused before any memory is set aside for it.
        if count > PAGE_BYTES {
            self.read_into(address.saturating_add(count - 1), &mut [0])?;
        }
        let mut bytes = vec![0; count as usize];
        self.read_into(address, &mut bytes)?;
        Ok(bytes)
    }

    pub fn read_words(&self, address: u64, count: usize) -> Answer<Vec<u64>> {
        let bytes = self.read(address, 8 * count as u64)?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }

    pub fn read_ints(&self, address: u64, count: usize) -> Answer<Vec<u32>> {
        let bytes = self.read(address, 4 * count as u64)?;
        Ok(bytes.as_chunks().0.iter().map(|int| u32::from_le_bytes(*int)).collect())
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

    pub fn write(&self, address: u64, bytes: &[u8]) -> Answer {
        self.memory.write_all_at(bytes, address).map_err(|error| unmapped(address, &error))
    }

    pub fn write_word(&self, address: u64, word: u64) -> Answer {
        self.write(address, &word.to_le_bytes())
    }

    pub fn write_int(&self, address: u64, int: u32) -> Answer {
        self.write(address, &int.to_le_bytes())
    }
}

/// The memory of a process that has ended is empty, whereas a bad address is the system's error.
fn unmapped(address: u64, error: &io::Error) -> Failure {
    match error.raw_os_error() {
        Some(_) => Code::InvalidValue.because(format!("the host has no memory at {address:#x}")),
        None => Failure::Ended,
    }
}
