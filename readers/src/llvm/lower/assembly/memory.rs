//! Instructions that touch memory: `global_`, `flat_`, `buffer_` and `ds_`.

use warpsift_ir::{Address, IntegerOp, Operand, Order, Scope, Space, Type};

use super::Assembly;
use super::statement::Statement;
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::counting::{Counter, Event};
use crate::llvm::lower::{Place, Site, Value, ZERO};
use crate::llvm::syntax::Manner;
use crate::llvm::types::{Ty, space};

/// The bytes that the end of a mnemonic names, and whether a load extends their sign.
fn width(name: &str) -> Option<(u32, bool)> {
    let bytes = match name {
        "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
        "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
        "dword" | "b32" => 4,
        "dwordx2" | "b64" => 8,
        "dwordx3" | "b96" => 12,
        "dwordx4" | "b128" => 16,
        _ => return None,
    };
    Some((bytes, matches!(name, "sbyte" | "sshort" | "i8" | "i16")))
}

/// An atomic's name in `atomicrmw`, and the type of its data.
fn update(parts: &[&str]) -> Option<(&'static str, Ty)> {
    let pair = |ty| Ty::Vector(2, Ty::Float(ty).into());
    let (name, ty) = match parts {
        ["pk", "add", "f16"] => return Some(("fadd", pair(Type::F16))),
        ["pk", "add", "bf16"] => return Some(("fadd", pair(Type::Bf16))),
        [name] => (*name, "u32"),
        [name, ty] => (*name, *ty),
        _ => return None,
    };
    let name = match (name, ty.chars().next()?) {
        ("add", 'f') => "fadd",
        ("min", 'f') => "fmin",
        ("max", 'f') => "fmax",
        ("smin", _) | ("min", 'i') => "min",
        ("smax", _) | ("max", 'i') => "max",
        ("umin" | "min", _) => "umin",
        ("umax" | "max", _) => "umax",
        ("swap" | "wrxchg" | "storexchg", _) => "xchg",
        ("inc", _) => "uinc_wrap",
        ("dec", _) => "udec_wrap",
        _ => ["add", "sub", "and", "or", "xor", "cmpswap"].into_iter().find(|it| *it == name)?,
    };
    let ty = match ty {
        "f32" => Ty::Float(Type::F32),
        "f64" => Ty::Float(Type::F64),
        "u32" | "i32" | "b32" => Ty::WORD,
        "x2" | "u64" | "i64" | "b64" => Ty::Int(64),
        _ => return None,
    };
    Some((name, ty))
}

impl Assembly<'_, '_, '_> {
    /// False if the instruction is not modelled.
    pub(super) fn memory(&mut self, statement: &mut Statement) -> Parsed<bool> {
        let parts: Vec<_> = statement.mnemonic.split('_').collect();
        let (family, offset) = (parts[0], self.offset(statement, "offset")?);
        let scope = self.stated_scope(statement);
        let to_lds = statement.has("lds");
        let mut operands = statement.operands.clone();
        // A buffer instruction names its data first, and the others their address.
        let data_at = usize::from(family != "buffer");
        match parts[1..] {
            ["load", "lds", size] | ["load", size] if to_lds || parts.len() == 4 => {
                let Some((bytes, false)) = width(size) else { return Ok(false) };
                let operands = &operands[usize::from(operands.len() == 4)..];
                let Some(source) = self.place(family, operands, offset, statement)? else {
                    return Ok(false);
                };
                let base = self.read("m0", 1)?[0];
                self.this.guarded(self.is_active, |this| {
                    this.load_to_lds(source, (base, offset), bytes, false)
                })?;
            }
            ["load" | "read", size] if !operands.is_empty() => {
                let destination = operands.remove(0);
                let place = self.place(family, &operands, offset, statement)?;
                let (Some(place), Some(width)) = (place, width(size)) else { return Ok(false) };
                let scope = scope.or(self.implied_scope(family, destination, false));
                let words = self.load(family, place, width, scope)?;
                self.write(destination, &words)?;
            }
            ["store" | "write", size] if operands.len() > 1 => {
                let data = operands.remove(data_at);
                let place = self.place(family, &operands, offset, statement)?;
                let (Some(place), Some((bytes, _))) = (place, width(size)) else {
                    return Ok(false);
                };
                let scope = scope.or(self.implied_scope(family, data, true));
                self.store(place, data, bytes, scope)?;
            }
            [form @ ("read2" | "read2st64" | "write2" | "write2st64"), size] => {
                let Some((bytes, _)) = width(size) else { return Ok(false) };
                return self.pair(form, bytes, statement);
            }
            [name @ ("bpermute" | "permute"), "b32"] => {
                let [destination, address, data] = operands[..] else { return Ok(false) };
                let address = self.read(address, 1)?[0];
                let arguments =
                    [self.this.word(IntegerOp::Add, address, offset), self.read(data, 1)?[0]];
                let word = self.on_words(&format!("ds.{name}"), &arguments)?;
                self.this.record(Event::Counts(Counter::Lds));
                let words = self.this.arriving(Counter::Lds, &[word]);
                self.write(destination, &words)?;
            }
            _ => return self.atomic(&parts, offset, scope, statement),
        }
        Ok(true)
    }

    fn offset(&self, statement: &mut Statement, name: &str) -> Parsed<u32> {
        let offset = statement.take(name).map_or(Some(0), |text| self.immediate(text));
        offset.ok_or_else(|| self.unread(statement))
    }

    /// The scope of the relaxed atomic that has the same cache bits. An atomic's own `sc0` or `glc`
    /// only asks for its old value.
    fn stated_scope(&self, statement: &mut Statement) -> Option<Scope> {
        let [sc0, sc1, glc, ..] =
            ["sc0", "sc1", "glc", "slc", "dlc", "nt"].map(|it| statement.has(it));
        statement.take("th");
        let is_load = statement.mnemonic.contains("_load");
        match (statement.take("scope"), sc0, sc1) {
            (Some("SCOPE_SYS"), ..) | (_, true, true) => Some(Scope::System),
            (Some("SCOPE_DEV"), ..) | (_, _, true) => Some(Scope::Device),
            (Some("SCOPE_SE"), ..) | (_, true, _) => Some(Scope::Cta),
            _ => (glc && is_load).then_some(Scope::Device),
        }
    }

    /// LDS has no such bits, nor have stores before gfx942. There a wide atomic is one access to a
    /// single integer, with its wait in the same block.
    fn implied_scope(&self, family: &str, data: &str, is_store: bool) -> Option<Scope> {
        use Generation::*;
        let lacks_bits = family == "ds"
            || is_store && matches!(self.this.linker.generation, Gfx9 | Gfx10 | Gfx11);
        (lacks_bits && self.waits && self.type_of(data) == Some(&Ty::Int(128)))
            .then_some(Scope::Device)
    }

    fn place(
        &mut self,
        family: &str,
        operands: &[&str],
        offset: u32,
        statement: &mut Statement,
    ) -> Parsed<Option<Place>> {
        let (space, words) = match (family, operands) {
            ("ds", [address]) => (space::LDS, self.read(address, 1)?),
            ("flat", [address]) => (space::FLAT, self.read(address, 2)?),
            ("global", [address, "off"]) => (space::GLOBAL, self.read(address, 2)?),
            ("global", [address, base]) => {
                let (distance, base) = (self.read(address, 1)?, self.read(base, 2)?);
                let sum =
                    self.this.integer(IntegerOp::Add, Type::U64, &[&base, &distance, &[ZERO]]);
                (space::GLOBAL, sum)
            }
            ("buffer", [address, resource, scalar]) => {
                let [has_index, has_offset] = ["idxen", "offen"].map(|it| statement.has(it));
                let count = usize::from(has_index) + usize::from(has_offset);
                let words =
                    if count == 0 { Default::default() } else { self.read(address, count)? };
                let own = words.last().copied().filter(|_| has_offset).unwrap_or(ZERO);
                let own = self.this.word(IntegerOp::Add, own, offset);
                let scalar = if *scalar == "null" { ZERO } else { self.read(scalar, 1)?[0] };
                let (resource, index) = (self.read(resource, 4)?, has_index.then(|| words[0]));
                return Ok(Some(self.this.indexed_place(&resource, index, own, scalar)));
            }
            _ => return Ok(None),
        };
        let words = self.this.displace(&words, (offset as i32).into());
        self.this.place(&Value::new(&Ty::Pointer(space), words)).map(Some)
    }

    fn load(
        &mut self,
        family: &str,
        place: Place,
        (bytes, is_signed): (u32, bool),
        scope: Option<Scope>,
    ) -> Parsed<Vec<Operand>> {
        let (ty, site) = access(place, bytes, scope);
        let value = self.this.guarded(self.is_active, |this| this.load(&ty, &site))?;
        let words = if bytes < 4 { self.this.resize(&value, 32, is_signed) } else { value.words };
        Ok(self.this.arriving(counter_of(family), &words))
    }

    fn store(&mut self, place: Place, data: &str, bytes: u32, scope: Option<Scope>) -> Parsed<()> {
        let (ty, site) = access(place, bytes, scope);
        let words = self.read(data, ty.words())?;
        let value = Value::new(&ty, self.this.cut(&words, 0, ty.bits()));
        self.this.guarded(self.is_active, |this| this.store(&value, &site))?;
        if matches!(place, Place::Memory(Address { space: Space::Shared, .. })) {
            self.this.record(Event::Stores(Counter::Lds));
        }
        Ok(())
    }

    /// Two accesses to LDS, whose offsets count elements. They are one instruction to a wait.
    fn pair(&mut self, form: &str, bytes: u32, statement: &mut Statement) -> Parsed<bool> {
        let unit = if form.ends_with("st64") { 64 * bytes } else { bytes };
        let (operands, is_read) = (statement.operands.clone(), form.starts_with("read"));
        if operands.len() != if is_read { 2 } else { 3 } {
            return Ok(false);
        }
        let mut words = Vec::new();
        for index in 0..2 {
            let offset = self.offset(statement, &format!("offset{index}"))?.wrapping_mul(unit);
            let address = &operands[usize::from(is_read)..][..1];
            let Some(place) = self.place("ds", address, offset, statement)? else {
                return Ok(false);
            };
            if index == 1 {
                self.this.record(Event::SecondHalf);
            }
            if is_read {
                words.extend(self.load("ds", place, (bytes, false), None)?);
            } else {
                self.store(place, operands[1 + index], bytes, None)?;
            }
        }
        if is_read {
            self.write(operands[0], &words)?;
        }
        Ok(true)
    }

    fn atomic(
        &mut self,
        parts: &[&str],
        offset: u32,
        scope: Option<Scope>,
        statement: &mut Statement,
    ) -> Parsed<bool> {
        let (family, mut operands) = (parts[0], statement.operands.clone());
        let name: Vec<_> =
            parts[1..].iter().copied().filter(|it| !["atomic", "rtn"].contains(it)).collect();
        let Some((name, ty)) = update(&name).filter(|_| operands.len() > 1) else {
            return Ok(false);
        };
        let returns = ["sc0", "glc", "RETURN", "_rtn"].iter().any(|it| statement.text.contains(it));
        let destination = match family {
            "buffer" => returns.then_some(operands[0]),
            _ => returns.then(|| operands.remove(0)),
        };
        let data_at = usize::from(family != "buffer");
        if operands.len() <= data_at {
            return Ok(false);
        }
        let data = self.read(operands.remove(data_at), 2 * ty.words())?;
        let Some(place) = self.place(family, &operands, offset, statement)? else {
            return Ok(false);
        };
        let scope = match self.this.linker.generation {
            generation if generation >= Generation::Gfx12 => scope.unwrap_or(Scope::Cta),
            _ if statement.text.contains("sc1") => Scope::System,
            _ => Scope::Device,
        };
        let site = Site { place, manner: Manner { order: Order::Relaxed, scope, ..Manner::PLAIN } };
        let [value, expected] = [0, ty.words()].map(|at| Value::new(&ty, data[at..].into()));
        let old = self.this.guarded(self.is_active, |this| match name {
            "cmpswap" => this.compare_exchange(&expected, &value, &site),
            _ => this.update(name, &value, &site),
        })?;
        if let Some(destination) = destination {
            let words = self.this.arriving(counter_of(family), &old.words);
            self.write(destination, &words)?;
        }
        Ok(true)
    }
}

fn counter_of(family: &str) -> Counter {
    if family == "ds" { Counter::Lds } else { Counter::Vector }
}

fn access(place: Place, bytes: u32, scope: Option<Scope>) -> (Ty, Site) {
    match scope.filter(|_| bytes.is_power_of_two()) {
        Some(scope) => {
            let manner = Manner { order: Order::Relaxed, scope, ..Manner::PLAIN };
            (Ty::Int(8 * bytes), Site { place, manner })
        }
        // The hardware asks no alignment of these.
        None => (Ty::Int(8 * bytes), Site { place, manner: Manner::aligned(1) }),
    }
}
