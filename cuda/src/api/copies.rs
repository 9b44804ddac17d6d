//! Copies and fills, in one to three dimensions.

use warpsift_device::{Answer, Area, Code, not_modelled};

use super::{Call, Runtime};

/// The value of `cudaMemcpyDefault`. Below it, bit 0 is set when the destination is the device, and
/// bit 1 when the source is.
pub const ANY_DIRECTION: u64 = 4;
/// Of `CUmemorytype`.
const HOST: u32 = 1;
const ARRAY: u32 = 3;

/// The destination, and the source.
type Ends = [Area; 2];

/// Where a box of this extent lies, given its corner and the distances between rows and slices.
fn part(
    address: u64,
    [x, y, z]: [u64; 3],
    [pitch, rows]: [u64; 2],
    [width, height, depth]: [u64; 3],
) -> Answer<Area> {
    let fits = x.saturating_add(width) <= pitch || (height <= 1 && depth <= 1 && y == 0 && z == 0);
    Code::InvalidPitchValue.unless(fits, "a row is wider than the pitch")?;
    let has_room = depth <= 1 || y.saturating_add(height) <= rows;
    Code::InvalidValue.unless(has_room, "a slice has fewer rows")?;
    let slice = pitch.saturating_mul(rows);
    let corner = [x, y.saturating_mul(pitch), z.saturating_mul(slice)]
        .into_iter()
        .fold(address, u64::saturating_add);
    Ok(Area { address: corner, width, axes: [(height, pitch), (depth, slice)] })
}

pub fn rows(address: u64, pitch: u64, width: u64, height: u64) -> Answer<Area> {
    Code::InvalidPitchValue
        .unless(width <= pitch || height == 0, "a row is wider than the pitch")?;
    Ok(Area::rows(address, width, height, pitch))
}

impl Runtime<'_> {
    pub(super) fn copy_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, g, h, ..] = call.words;
        let flat = |to, from, bytes| [to, from].map(|address| Area::flat(address, bytes));
        let (ends, direction, stream) = match call.stem.trim_end_matches("Async") {
            "Memcpy" if !call.is_driver() => (flat(a, b, c), d, e),
            "Memcpy" | "MemcpyHtoD" | "MemcpyDtoH" | "MemcpyDtoD" => {
                let named = ["HtoD", "DtoH", "DtoD"].iter().position(|it| call.stem.contains(it));
                (flat(a, b, c), named.map_or(ANY_DIRECTION, |index| index as u64 + 1), d)
            }
            "MemcpyPeer" => (flat(a, c, e), 3, f),
            "Memcpy2D" | "Memcpy2DUnaligned" if call.is_driver() => {
                (self.driver_rows(a)?, ANY_DIRECTION, b)
            }
            "Memcpy2D" => ([rows(a, b, e, f)?, rows(c, d, e, f)?], g, h),
            "Memcpy3D" | "Memcpy3DPeer" => (self.volumes(call, a)?, ANY_DIRECTION, b),
            "MemcpyToSymbol" => (flat(self.variable(call, a)?.address.wrapping_add(d), b, c), e, f),
            "MemcpyFromSymbol" => {
                (flat(a, self.variable(call, b)?.address.wrapping_add(d), c), e, f)
            }
            _ => return self.fill_call(call),
        };
        let is_async = call.stem.ends_with("Async");
        let stream = self.stream(call, if is_async { stream } else { 0 })?;
        if ends[0].bytes() > 0 {
            self.check_direction(&ends, direction)?;
            // A copy between peers follows, and is followed by, what the two have in their default streams.
            let is_between_peers = !is_async && call.stem.ends_with("Peer");
            let owners = ends.map(|end| self.device.memory.find(end.address).map(|it| it.1.gpu));
            let others = Vec::from_iter(owners.into_iter().flatten().filter(|_| is_between_peers));
            others.iter().try_for_each(|&gpu| self.device.streams.meet(stream, gpu))?;
            self.device.copy(stream, &call.quoted(), ends, is_async)?;
            others.iter().try_for_each(|&gpu| self.device.streams.meet(stream, gpu))?;
        }
        Ok(Some(()))
    }

    pub(super) fn check_direction(&self, ends: &Ends, direction: u64) -> Answer {
        let direction = u64::from(direction as u32);
        Code::InvalidMemcpyDirection.unless(direction <= ANY_DIRECTION, "no such direction")?;
        let is_misnamed = |side: usize| {
            direction >> side & 1 != 0 && self.device.memory.is_pageable(ends[side].address)
        };
        let rule = "the direction names the device, and the pointer is the host's";
        Code::InvalidValue.unless(!is_misnamed(0) && !is_misnamed(1), rule)
    }

    /// Of a `CUDA_MEMCPY2D`.
    fn driver_rows(&self, parameters: u64) -> Answer<Ends> {
        let words: [u64; 16] = self.host().words(parameters)?;
        let end = |at: usize| {
            let [x, y, kind, host, device, _, pitch] =
                std::array::from_fn(|index| words[at + index]);
            part(address_of(kind, host, device)?, [x, y, 0], [pitch, 0], [words[14], words[15], 1])
        };
        Ok([end(7)?, end(0)?])
    }

    /// Of a `cudaMemcpy3DParms` or a `CUDA_MEMCPY3D`, or the like for peers.
    pub(super) fn volumes(&self, call: &Call, parameters: u64) -> Answer<Ends> {
        if call.is_driver() {
            let words: [u64; 25] = self.host().words(parameters)?;
            let end = |at: usize| {
                let [x, y, z, _, kind, host, device, _, _, pitch, rows] =
                    std::array::from_fn(|index| words[at + index]);
                part(
                    address_of(kind, host, device)?,
                    [x, y, z],
                    [pitch, rows],
                    [words[22], words[23], words[24]],
                )
            };
            return Ok([end(11)?, end(0)?]);
        }
        let size = if call.stem.contains("Peer") { 9 } else { 8 };
        let words = self.host().read_words(parameters, 2 * size as u64 + 3)?;
        let end = |at: usize| {
            let [array, x, y, z, address, pitch, _, rows] =
                std::array::from_fn(|index| words[at + index]);
            let kind = if array == 0 { HOST } else { ARRAY };
            part(
                address_of(kind.into(), address, 0)?,
                [x, y, z],
                [pitch, rows],
                std::array::from_fn(|axis| words[2 * size + axis]),
            )
        };
        Ok([end(size)?, end(0)?])
    }

    fn fill_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, address, pitch, _, slice_rows, width, height, depth, ..] =
            call.words;
        let stem = call.stem.trim_end_matches("Async");
        let size: u64 = if stem.ends_with("32") { 4 } else { 1 + u64::from(stem.ends_with("16")) };
        let (area, value, stream) = match stem {
            "Memset" | "MemsetD8" | "MemsetD16" | "MemsetD32" => {
                (Area::flat(a, c.saturating_mul(size)), b, d)
            }
            "Memset2D" | "MemsetD2D8" | "MemsetD2D16" | "MemsetD2D32" => {
                (rows(a, b, d.saturating_mul(size), e)?, c, f)
            }
            // Its two structs come after the registers.
            "Memset3D" => {
                (part(address, [0; 3], [pitch, slice_rows], [width, height, depth])?, a, b)
            }
            _ => return Ok(None),
        };
        let is_async = call.stem.ends_with("Async");
        let stream = self.stream(call, if is_async { stream } else { 0 })?;
        if area.bytes() > 0 {
            Code::InvalidValue
                .unless(area.address.is_multiple_of(size), "the pointer is misaligned")?;
            self.device.fill(
                stream,
                &call.quoted(),
                area,
                &value.to_le_bytes()[..size as usize],
                is_async,
            )?;
        }
        Ok(Some(()))
    }
}

fn address_of(kind: u64, host: u64, device: u64) -> Answer<u64> {
    match kind as u32 {
        HOST => Ok(host),
        ARRAY => Err(not_modelled("a copy of a CUDA array")),
        _ => Ok(device),
    }
}
