//! What a program can ask about a pointer or a symbol.

use warpsift_device::{Allocation, Answer, Code, Host, Kind, not_modelled};

use super::{Call, Runtime, contexts};

/// `cudaInvalidDeviceId`.
const NO_DEVICE: u32 = -2i32 as u32;
const DEVICE_MAP: u32 = 2;

/// A `CUpointer_attribute` of an address in an allocation, and the size of its type.
fn attribute(number: u32, pointer: u64, (start, it): &(u64, Allocation)) -> Answer<(u64, usize)> {
    let is_pinned = matches!(it.kind, Kind::Pinned | Kind::Registered);
    Ok(match number {
        1 => (contexts::primary(it.gpu), 8),
        2 => (if is_pinned { 1 } else { 2 }, 4),
        3 => (pointer, 8),
        4 => (if it.kind.is_in_host() { pointer } else { 0 }, 8),
        6 | 10 | 15 => (0, 4),
        7 => (it.number, 8),
        8 => ((it.kind == Kind::Managed).into(), 4),
        9 => (it.gpu.into(), 4),
        11 | 19 => (*start, 8),
        12 | 18 => (it.bytes, 8),
        13 => (1, 4),
        14 => (0, 8),
        16 => (3, 4),
        17 => (if let Kind::Pooled(pool) = it.kind { pool } else { 0 }, 8),
        _ => return Err(not_modelled(&format!("the `CUpointer_attribute` {number}"))),
    })
}

impl Runtime<'_> {
    fn allocation_at(&mut self, pointer: u64) -> Answer<(u64, Allocation)> {
        let found = self.device.memory.find(pointer).map(|(start, it)| (start, it.clone()));
        // A program may ask this to learn whose a pointer is.
        found.ok_or_else(|| Code::InvalidValue.because(""))
    }

    pub(super) fn pointer_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, ..] = call.words;
        match call.stem {
            "PointerGetAttributes" if !call.is_driver() => {
                let (kind, gpu, on_device, in_host) = match self.allocation_at(b) {
                    Ok((_, it)) if it.kind == Kind::Managed => (3, it.gpu, b, b),
                    Ok((_, it)) if it.kind.is_in_host() => (1, it.gpu, b, b),
                    Ok((_, it)) => (2, it.gpu, b, 0),
                    Err(_) => (0, NO_DEVICE, 0, b),
                };
                self.host().write_words(a, &[kind | u64::from(gpu) << 32, on_device, in_host])?;
            }
            "PointerGetAttribute" => {
                let (value, size) = attribute(b as u32, c, &self.allocation_at(c)?)?;
                Code::InvalidValue.unless(b as u32 != 4 || value != 0, "")?;
                self.host().write(a, &value.to_le_bytes()[..size])?;
            }
            "PointerGetAttributes" => {
                let (found, count) = (self.allocation_at(d).ok(), u64::from(a as u32));
                for (number, out) in self
                    .host()
                    .read_ints(b, count)?
                    .into_iter()
                    .zip(self.host().read_words(c, count)?)
                {
                    let (value, size) = match &found {
                        Some(found) => attribute(number, d, found)?,
                        None if number == 9 => (NO_DEVICE.into(), 4),
                        None => {
                            (0, if [2, 6, 8, 10, 13, 15, 16].contains(&number) { 4 } else { 8 })
                        }
                    };
                    self.host().write(out, &value.to_le_bytes()[..size])?;
                }
            }
            // Whether copies synchronise more than they must.
            "PointerSetAttribute" => _ = self.allocation_at(c)?,
            "MemGetAddressRange" => {
                let (start, allocation) =
                    self.allocation_at(c).map_err(|_| Code::NotFound.because(""))?;
                self.host().offer_word(a, start)?;
                self.host().offer_word(b, allocation.bytes)?;
            }
            "HostGetDevicePointer"
            | "MemHostGetDevicePointer"
            | "HostGetFlags"
            | "MemHostGetFlags" => {
                let is_pinned = self.allocation_at(b).is_ok_and(|(_, it)| it.kind.is_in_host());
                Code::InvalidValue.unless(is_pinned, "it is not pinned")?;
                match call.stem.ends_with("Flags") {
                    true => self.host().write_int(a, DEVICE_MAP)?,
                    false => self.host().write_word(a, b)?,
                }
            }
            "GetSymbolAddress" | "GetSymbolSize" => {
                let variable = self.variable(call, b)?;
                self.host().write_word(
                    a,
                    if call.stem.ends_with("Size") { variable.width } else { variable.address },
                )?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }
}
