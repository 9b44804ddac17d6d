//! Code that a program loads itself: modules, libraries, and links of several images.

use warpsift_device::{Answer, Code, Handle, UnitId};

use super::{Call, Runtime};
use crate::code::{self, Unit};

const LAZY_LOADING: u32 = 2;

impl Runtime<'_> {
    pub(super) fn module_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, ..] = call.words;
        match call.stem {
            "ModuleLoadData" | "ModuleLoadDataEx" | "ModuleLoadFatBinary" | "LibraryLoadData" => {
                let unit = match self.code.linked.get(&b) {
                    Some(&linked) => self.host().units[linked].clone(),
                    None => self.host().image_at(b)?,
                };
                self.load(a, unit)?;
            }
            "ModuleLoad" | "LibraryLoadFromFile" => self.load(a, self.image_in_file(b)?)?,
            "ModuleUnload" | "LibraryUnload" => {
                let unit = self.unit(a)?;
                self.device.wait_despite_faults(&self.device.streams.all())?;
                self.device.unload(unit);
                self.code.units.remove(&a);
                self.code.symbols.retain(|_, symbol| symbol.0 != unit);
                self.code.functions.retain(|symbol, _| symbol.0 != unit);
                self.code.forget_kernels();
                self.device.host.units[unit] = Unit::default();
            }
            "ModuleGetFunction" | "LibraryGetKernel" => {
                let (unit, symbol) = (self.unit(b)?, self.host().read_string(c)?);
                let is_defined = self.device.host.outline(unit, &symbol)?.1.contains(&symbol);
                Code::NotFound.unless(is_defined, &format!("the code has no kernel `{symbol}`"))?;
                let function = self.function(unit, symbol);
                self.host().write_word(a, function)?;
            }
            "ModuleGetFunctionCount" | "LibraryGetKernelCount" => {
                let count = self.device.host.outline(self.unit(b)?, "")?.1.len();
                self.host().write_int(a, count as u32)?;
            }
            "ModuleEnumerateFunctions" | "LibraryEnumerateKernels" => {
                let unit = self.unit(c)?;
                let symbols = self
                    .device
                    .host
                    .outline(unit, "")?
                    .1
                    .to_vec()
                    .into_iter()
                    .take(b as u32 as usize);
                let functions = Vec::from_iter(symbols.map(|symbol| self.function(unit, symbol)));
                self.host().write_words(a, &functions)?;
            }
            "ModuleGetGlobal" | "LibraryGetGlobal" | "LibraryGetManaged" => {
                let found = self.variable_in(call, self.unit(c)?, &self.host().read_string(d)?)?;
                let (address, bytes) = found.ok_or_else(|| Code::NotFound.because(""))?;
                self.host().offer_word(a, address)?;
                self.host().offer_word(b, bytes)?;
            }
            // One handle serves for a kernel and its function, or a library and its module.
            "GetKernel" | "GetFuncBySymbol" | "KernelGetFunction" | "LibraryGetModule" => {
                self.host().write_word(a, b)?
            }
            "FuncGetModule" | "KernelGetLibrary" => {
                let (unit, _) = self.symbol(b, Code::InvalidDeviceFunction)?;
                let handle =
                    self.code.units.iter().find(|(_, id)| **id == unit).map_or(0, |it| *it.0);
                self.host().write_word(a, handle)?;
            }
            "ModuleGetLoadingMode" => self.host().write_int(a, LAZY_LOADING)?,
            "LinkCreate" => {
                let link = self.device.streams.new_handle();
                self.code.links.insert(link, Unit::default());
                self.host().write_word(d, link)?;
            }
            "LinkAddData" => code::image(self.host().read(c, d)?)
                .and_then(|it| self.link(a).map(|all| all.link(it)))?,
            "LinkAddFile" => {
                self.image_in_file(c).and_then(|it| self.link(a).map(|all| all.link(it)))?
            }
            "LinkComplete" => {
                // The program gets no machine code, but something that it can load in its place.
                let (unit, image) = (self.link(a)?.clone(), format!("link {a}"));
                let address = self.constant(image.as_bytes())?;
                let id = self.add_unit(a, unit);
                self.code.linked.insert(address, id);
                self.host().offer_word(b, address)?;
                self.host().offer_word(c, image.len() as u64)?;
            }
            "LinkDestroy" => _ = self.code.links.remove(&a),
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn load(&mut self, out: u64, unit: Unit) -> Answer {
        let handle = self.device.streams.new_handle();
        self.add_unit(handle, unit);
        self.host().write_word(out, handle)
    }

    fn image_in_file(&self, path: u64) -> Answer<Unit> {
        let path = self.host().read_string(path)?;
        let bytes = std::fs::read(self.host().folder().join(&path));
        code::image(
            bytes.map_err(|error| {
                Code::FileNotFound.because(format!("cannot read {path}: {error}"))
            })?,
        )
    }

    fn link(&mut self, handle: Handle) -> Answer<&mut Unit> {
        self.code.links.get_mut(&handle).ok_or_else(|| Code::InvalidResourceHandle.no_such("link"))
    }

    fn function(&mut self, unit: UnitId, symbol: String) -> Handle {
        let known = self.code.functions.entry((unit, symbol.clone()));
        let handle = *known.or_insert_with(|| self.device.streams.new_handle());
        self.code.symbols.insert(handle, (unit, symbol));
        handle
    }
}
