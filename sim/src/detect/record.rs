//! An access by some lanes of one agent to one line of memory.

use crate::bits::{ones, span};
use crate::code::Pc;
use crate::incident::{Actor, Traits};
use crate::order::{Agent, Epoch, Topology};

/// As many bytes as a mask has bits.
pub const LINE_BYTES: usize = 64;

/// The four-byte words of a line that hold any of these bytes.
pub fn words_of(bytes: u64) -> u16 {
    let mut words = (bytes | bytes >> 1 | bytes >> 2 | bytes >> 3) & 0x1111_1111_1111_1111;
    words = (words | words >> 3) & 0x0303_0303_0303_0303;
    words = (words | words >> 6) & 0x000f_000f_000f_000f;
    words = (words | words >> 12) & 0x0000_00ff_0000_00ff;
    (words | words >> 24) as u16
}

/// The `k`th of its lanes touches `size` bytes from `start + k * stride`. A whole warp's coalesced
/// access is thus two records, and not 32.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    /// The bytes for which it still matters.
    pub bytes: u64,
    /// For a plain write or read, the bytes that still hold its value. For an access
    /// that is being judged, and for a strong one, the bytes that it changes.
    pub current: u64,
    pub lanes: u64,
    pub cta: u32,
    pub time: u32,
    pub pc: Pc,
    /// The set of `restrict` promises that it falls under.
    pub restrict_scopes: u32,
    pub agent: Agent,
    /// For a plain access, the words of the line that a write ordered after it has covered. For a
    /// read of a tensor map, the mbarrier on which its copy lands.
    pub followed: u16,
    pub start: u8,
    pub size: u8,
    pub stride: u8,
    pub traits: Traits,
}

impl Record {
    /// All the epoch's lanes touch the same bytes, which lie in one line.
    pub fn new(epoch: Epoch, pc: Pc, offset: usize, size: usize, traits: Traits) -> Self {
        let Epoch { lanes, cta, time, agent } = epoch;
        let (start, bytes) = ((offset % LINE_BYTES) as u8, span(offset % LINE_BYTES, size));
        Record {
            bytes,
            current: 0,
            lanes,
            cta,
            time,
            pc,
            restrict_scopes: 0,
            followed: 0,
            agent,
            start,
            size: size as u8,
            stride: 0,
            traits,
        }
    }

    pub fn epoch(&self) -> Epoch {
        Epoch { lanes: self.lanes, cta: self.cta, time: self.time, agent: self.agent }
    }

    pub fn actor(&self, topology: &Topology, lanes: u64) -> Actor {
        let actor = Actor::new(topology, Epoch { lanes, ..self.epoch() }, self.pc);
        Actor { traits: self.traits, ..actor }
    }

    pub fn writes(&self) -> bool {
        self.traits.has(Traits::WRITE)
    }

    /// Adds a later lane, if its bytes at `start` continue the pattern.
    #[inline]
    pub fn extend(&mut self, lane: usize, start: usize) -> bool {
        let (count, size) = (self.lanes.count_ones() as usize, usize::from(self.size));
        let Some(distance) = start
            .checked_sub(self.start.into())
            .filter(|_| start + size <= LINE_BYTES && self.lanes >> lane == 0)
        else {
            return false;
        };
        if count == 1 && (distance == 0 || distance >= size) {
            self.stride = distance as u8;
        } else if count == 1 || distance != count * usize::from(self.stride) {
            return false;
        }
        self.lanes |= 1 << lane;
        self.bytes |= span(start, size);
        true
    }

    /// Each lane, with the offset in the line of its first byte.
    pub fn starts(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (start, stride) = (usize::from(self.start), usize::from(self.stride));
        ones(self.lanes).enumerate().map(move |(rank, lane)| (lane, start + rank * stride))
    }

    /// Each lane, with its bytes.
    pub fn by_lane(&self) -> impl Iterator<Item = (usize, u64)> + use<> {
        let (size, bytes) = (usize::from(self.size), self.bytes);
        self.starts().map(move |(lane, start)| (lane, span(start, size) & bytes))
    }

    pub fn lanes_touching(&self, bytes: u64) -> u64 {
        if self.stride == 0 {
            return if self.bytes & bytes == 0 { 0 } else { self.lanes };
        }
        self.by_lane()
            .filter(|(_, own)| own & bytes != 0)
            .fold(0, |lanes, (lane, _)| lanes | 1 << lane)
    }

    /// Whether each lane of both touches the same bytes in both, and no other lane does.
    pub fn is_private_twin(&self, other: &Record) -> bool {
        let shape = |record: &Record| (record.lanes, record.start, record.size, record.stride);
        shape(self) == shape(other) && (self.stride != 0 || self.lanes.is_power_of_two())
    }

    /// Records with equal keys differ only in time, and the later stands for both.
    pub fn key(&self) -> impl Ord + use<> {
        (
            self.cta,
            self.agent,
            self.pc,
            self.lanes,
            self.bytes,
            self.start,
            self.stride,
            self.restrict_scopes,
            if self.writes() { 0 } else { self.current },
            // Copies land in order only on one barrier.
            if self.traits.has(Traits::TENSOR_MAP) { self.followed } else { 0 },
        )
    }
}
