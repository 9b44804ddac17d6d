//! Writes a job back out as the files of a folder: its code, its buffers and a launch file.
//!
//! Reading that launch file gives the same bytes at the same addresses, so pointers inside buffers
//! stay right. What a compiler pass changed is not saved: the code is the text that was read.

use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use toml::{Table, Value};
use warpsift_ir::{
    Buffer, Expectation, InputError, Job, Language, Launch, Module, Owner, Parameter, Space,
    TensorMap, Type,
};
use warpsift_models::targets;

use super::arguments::parameters_of;
use super::{WORKSPACE, npy, tensor_maps, type_name, usage};

/// Leaves room for an extension within what file systems allow.
const LONGEST_NAME: usize = 200;

/// File names, and what each holds.
pub type Files = Vec<(String, Vec<u8>)>;

/// Each buffer's name, made safe as a file's name and different from the others.
fn file_stems(job: &Job) -> Vec<String> {
    let mut taken = IndexSet::new();
    let mut repeats = 1;
    let stem = |buffer: &Buffer| {
        let safe = |c: char| if c.is_alphanumeric() || "_-".contains(c) { c } else { '_' };
        let name = &buffer.name[..buffer.name.floor_char_boundary(LONGEST_NAME)];
        let base: String =
            if name.is_empty() { "_".into() } else { name.chars().map(safe).collect() };
        let mut stem = base.clone();
        while !taken.insert(stem.clone()) {
            repeats += 1;
            stem = format!("{base}-{repeats}");
        }
        stem
    };
    job.buffers.iter().map(stem).collect()
}

/// The buffers that a user can see, each with the name of a `.npy` file for it.
pub fn buffer_files(job: &Job) -> Vec<(String, &Buffer)> {
    let named = file_stems(job).into_iter().map(|stem| stem + ".npy").zip(&job.buffers);
    named.filter(|(_, buffer)| !buffer.freed && buffer.name != WORKSPACE).collect()
}

/// The files that reproduce a job which has not run yet. The last is `launch.toml`.
pub fn save(job: &Job) -> Result<Files, InputError> {
    let module = only_module(job)?;
    let mut saver = Saver {
        job,
        stems: file_stems(job),
        pointees: pointees(job),
        files: IndexMap::new(),
        maps: IndexMap::new(),
    };
    let head = [("source", saver.sources(module)?.into()), ("target", saver.target().into())];
    // One table would sort the buffers by name, and their order decides which output is "first".
    let mut sections = vec![table_of(head)];
    let symbols: IndexMap<u64, &str> = (module.addresses.iter().zip(&module.program.variables))
        .filter(|(_, variable)| variable.space == Space::Global)
        .map(|(&address, variable)| (address, variable.symbol.as_str()))
        .collect();
    for (index, buffer) in job.buffers.iter().enumerate() {
        let table = saver.buffer(index);
        sections.push(match symbols.get(&buffer.address) {
            Some(symbol) => {
                saver.stems[index] = buffer.name.clone();
                section("variables", symbol, table)
            }
            None => section("buffers", &saver.stems[index], table),
        });
    }
    let launches = Vec::from_iter(job.launches.iter().map(|launch| saver.launch(launch)));
    sections.extend(saver.maps.drain(..).map(|(name, map)| section("tensor_maps", &name, map)));
    sections.push(table_of([("launch", launches.into())]));
    sections.extend(job.expectations.iter().map(|expectation| saver.expect(expectation)));
    let text = Vec::from_iter(sections.iter().map(Table::to_string)).join("\n");
    saver.files.insert("launch.toml".into(), text.into_bytes());
    Ok(saver.files.into_iter().collect())
}

fn only_module(job: &Job) -> Result<&Module, InputError> {
    let first = job.launches.first().ok_or_else(|| InputError::new("the job has no launch"))?;
    if job.launches.iter().any(|launch| !Arc::ptr_eq(&launch.module, &first.module)) {
        return Err(InputError::new("a launch file cannot hold kernels from several modules"));
    }
    Ok(&first.module)
}

/// Each pointer argument whose elements its declaration tells, or else float arithmetic on them.
fn pointees(job: &Job) -> Vec<(u64, Type)> {
    let mut found = Vec::new();
    for launch in &job.launches {
        let parameters = parameters_of(&launch.module, launch.kernel);
        let survey = usage::of(launch.module.program.function(launch.kernel), parameters);
        for (parameter, usage) in parameters.iter().zip(survey.usages) {
            let bytes = launch.arguments.get(parameter.bytes.clone());
            let address = bytes.and_then(|it| it.try_into().ok()).map(u64::from_le_bytes);
            let used = Some(usage.element()).filter(|ty| ty.is_float());
            found.extend(address.zip(parameter.pointee.or(used)));
        }
    }
    found
}

fn put(table: &mut Table, key: &str, value: impl Into<Value>) {
    table.insert(key.to_owned(), value.into());
}

fn table_of<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Prints as `[kind.name]`.
fn section(kind: &str, name: &str, table: Table) -> Table {
    table_of([(kind, table_of([(name, table.into())]).into())])
}

struct Saver<'a> {
    job: &'a Job,
    /// What the launch file calls each buffer.
    stems: Vec<String>,
    pointees: Vec<(u64, Type)>,
    files: IndexMap<String, Vec<u8>>,
    /// The tensor maps among the arguments so far.
    maps: IndexMap<String, Table>,
}

impl Saver<'_> {
    /// Saves the code, and beside it the user's sources that it names. Returns the code's name.
    fn sources(&mut self, module: &Module) -> Result<&'static str, InputError> {
        let name = match module.program.language {
            Language::Ptx => "kernel.ptx",
            Language::Llvm => "kernel.ll",
            Language::Scenario => Err(InputError::new("a scenario has no launch file"))?,
        };
        for (index, file) in module.program.sources.files.iter().enumerate() {
            let own_name = Path::new(&file.path).file_name().and_then(|name| name.to_str());
            let saved_as = if index == 0 {
                Some(name)
            } else {
                // A library's absolute path still leads to it from the new folder.
                let moves = file.owner == Owner::Library && Path::new(&file.path).is_relative();
                own_name.filter(|_| file.owner == Owner::User || moves)
            };
            if let Some((saved_as, text)) = saved_as.zip(file.text.as_ref()) {
                self.files.entry(saved_as.to_owned()).or_insert_with(|| text.as_bytes().to_vec());
            }
        }
        Ok(name)
    }

    fn target(&mut self) -> String {
        let target = &*self.job.target;
        if targets::named(&target.name).is_ok_and(|built_in| built_in == *target) {
            return target.name.clone();
        }
        let text = toml::to_string(target).expect("a target is made of TOML's types");
        self.files.insert("target.toml".into(), text.into_bytes());
        "target.toml".into()
    }

    fn contents(&mut self, file: String, element: Type, bytes: &[u8]) -> Table {
        let element = if bytes.len().is_multiple_of(element.bytes()) { element } else { Type::U8 };
        let mut table = table_of([("dtype", type_name(element).into())]);
        if bytes.iter().all(|&byte| byte == 0) {
            put(&mut table, "fill", 0);
        } else {
            put(&mut table, "file", file.as_str());
            self.files.insert(file, npy::encode(element, bytes));
        }
        table
    }

    fn buffer(&mut self, index: usize) -> Table {
        let buffer = &self.job.buffers[index];
        let file = format!("{}.npy", self.stems[index]);
        let span = buffer.address..buffer.address + buffer.bytes.len() as u64;
        let mut pointees = self.pointees.iter().filter(|it| span.contains(&it.0)).map(|it| it.1);
        let is_untyped = buffer.description.is_untyped;
        let agreed = pointees.next().filter(|&ty| is_untyped && pointees.all(|other| other == ty));
        let element = agreed.unwrap_or(buffer.element);
        let mut table = self.contents(file, element, &buffer.bytes);
        if is_untyped && agreed.is_none() {
            put(&mut table, "untyped", true);
        }
        let size = element.bytes();
        let is_whole = buffer.bytes.len().is_multiple_of(size);
        put(&mut table, "len", (buffer.bytes.len() / if is_whole { size } else { 1 }) as i64);
        put(&mut table, "address", buffer.address as i64);
        if buffer.freed {
            put(&mut table, "freed", true);
        }
        let ranges = unwritten_ranges(buffer);
        if !ranges.is_empty() {
            put(&mut table, "unwritten", ranges);
        }
        table
    }

    fn expect(&mut self, expectation: &Expectation) -> Table {
        let file = format!("expected.{}.npy", expectation.buffer);
        let element = self.job.buffers[expectation.buffer].element;
        let mut table = self.contents(file, element, &expectation.bytes);
        if let Some(tolerance) = expectation.tolerance {
            put(&mut table, "rtol", tolerance.relative);
            put(&mut table, "atol", tolerance.absolute);
        }
        section("expect", &self.stems[expectation.buffer], table)
    }

    fn launch(&mut self, launch: &Launch) -> Table {
        let parameters = parameters_of(&launch.module, launch.kernel);
        let arguments = parameters.iter().map(|parameter| self.argument(launch, parameter));
        let mut table = table_of([
            ("kernel", launch.module.program.function(launch.kernel).symbol.as_str().into()),
            ("grid", launch.grid.to_vec().into()),
            ("block", launch.block.to_vec().into()),
            ("args", Vec::from_iter(arguments).into()),
        ]);
        let after: Vec<_> = launch.after.iter().map(|&index| index as i64).collect();
        let optional: [(&str, bool, Value); 7] = [
            ("cluster", launch.cluster != [1; 3], launch.cluster.to_vec().into()),
            ("shared_bytes", launch.dynamic_shared_bytes > 0, launch.dynamic_shared_bytes.into()),
            ("cooperative", launch.cooperative, true.into()),
            ("stream", launch.stream > 0, launch.stream.into()),
            ("device", launch.device > 0, launch.device.into()),
            ("dependent", launch.dependent, true.into()),
            ("after", !after.is_empty(), after.into()),
        ];
        for (key, _, value) in optional.into_iter().filter(|(_, is_set, _)| *is_set) {
            put(&mut table, key, value);
        }
        if let Some(workspace) = self.pointer(launch.workspace) {
            put(&mut table, "workspace", workspace);
        }
        table
    }

    /// The buffer that an address is in, and how far.
    fn place(&self, address: u64) -> Option<(&str, i64)> {
        self.stems.iter().zip(&self.job.buffers).find_map(|(stem, buffer)| {
            let offset = address.checked_sub(buffer.address)?;
            (offset < buffer.bytes.len().max(1) as u64).then_some((stem.as_str(), offset as i64))
        })
    }

    fn pointer(&self, address: u64) -> Option<Value> {
        let (stem, offset) = self.place(address)?;
        Some(match offset {
            0 => stem.into(),
            _ => table_of([("buffer", stem.into()), ("offset", offset.into())]).into(),
        })
    }

    /// The name of the tensor map in these bytes, whose layout is ours and no GPU's.
    fn map(&mut self, bytes: &[u8]) -> Option<Value> {
        let (address, mut table) = tensor_maps::keys_of(bytes)?;
        let (stem, offset) = self.place(address)?;
        put(&mut table, "buffer", stem);
        if offset != 0 {
            put(&mut table, "offset", offset);
        }
        let is_free = |name: &String| {
            !self.stems.contains(name) && self.maps.get(name).is_none_or(|other| *other == table)
        };
        let later = (self.maps.len().max(2)..).map(|number| format!("{stem}_map-{number}"));
        let same = self.maps.iter().find(|(_, other)| **other == table).map(|it| it.0.clone());
        let name = same.into_iter().chain([format!("{stem}_map")]).chain(later).find(is_free)?;
        self.maps.insert(name.clone(), table);
        Some(name.into())
    }

    /// A tensor map, a struct with some in it, or plain bytes.
    fn structure(&mut self, bytes: &[u8]) -> Value {
        if let Some(name) = self.map(bytes) {
            return name;
        }
        let digits = |bytes: &[u8]| {
            Value::from(String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
        };
        let field = |at: usize, key, value| table_of([("at", (at as i64).into()), (key, value)]);
        let (mut fields, mut done) = (Vec::new(), 0);
        for at in (0..bytes.len()).step_by(TensorMap::ALIGNMENT) {
            let rest = bytes.get(at..at + TensorMap::BYTES).filter(|_| at >= done);
            if let Some(name) = rest.and_then(|rest| self.map(rest)) {
                fields.extend((done < at).then(|| field(done, "bytes", digits(&bytes[done..at]))));
                fields.push(field(at, "value", name));
                done = at + TensorMap::BYTES;
            }
        }
        if fields.is_empty() {
            return table_of([("bytes", digits(bytes))]).into();
        }
        fields.extend((done < bytes.len()).then(|| field(done, "bytes", digits(&bytes[done..]))));
        table_of([("fields", fields.into())]).into()
    }

    /// The most readable form that gives the same bytes back.
    fn argument(&mut self, launch: &Launch, parameter: &Parameter) -> Value {
        let mut bytes = launch.arguments.get(parameter.bytes.start..).unwrap_or_default().to_vec();
        bytes.resize(parameter.bytes.len(), 0);
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let readable = match parameter.ty.filter(|ty| ty.bytes() == bytes.len()) {
            Some(ty @ (Type::F32 | Type::F64)) => Some(warpsift_arith::to_f64(ty, bits.into()))
                .filter(|x| !x.is_nan())
                .map(Value::from),
            Some(ty) if !ty.is_float() && (1..=8).contains(&bytes.len()) => {
                let spare = 64 - ty.bits().max(8);
                let number = (bits as i64) << spare >> spare;
                self.pointer(bits).filter(|_| spare == 0).or(Some(number.into()))
            }
            _ => None,
        };
        readable.unwrap_or_else(|| self.structure(&bytes))
    }
}

fn unwritten_ranges(buffer: &Buffer) -> Vec<Vec<i64>> {
    let Some(bits) = &buffer.unwritten else { return Vec::new() };
    let mut end = 0;
    let next = || {
        let start = end + bits[end..].first_one()?;
        end = start + bits[start..].first_zero().unwrap_or(bits.len() - start);
        Some(vec![start as i64, end as i64])
    };
    std::iter::from_fn(next).collect()
}
