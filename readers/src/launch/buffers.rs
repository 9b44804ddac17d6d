//! `[buffers]`, `[variables]` and `[expect]`: what memory holds at the start and at the end.
//!
//! Sizes are added up before anything is filled, so that a job past the limit is refused at once.

use std::sync::Arc;

use indexmap::IndexMap;
use warpsift_ir::{
    Buffer, ByteMask, Expectation, Job, Module, Program, Shape, Space, Tolerance, Type, Variable,
    address,
};

use super::fill::{check_size, zeroed};
use super::npy::{self, Array};
use super::value::{Named, Read, Table, Value};
use super::{Fill, counted, outline, type_name};

const BUFFER_KEYS: &[&str] =
    &["dtype", "len", "file", "fill", "values", "address", "unwritten", "freed", "untyped"];
const EXPECT_KEYS: &[&str] = &["dtype", "file", "fill", "values", "rtol", "atol"];
/// The other address spaces lie above.
const ADDRESS_END: u64 = (address::FUNCTION_WINDOW as u64) << 32;

/// Contents whose size is known, but which have not been made yet.
struct Contents<'a> {
    table: Table<'a>,
    element: Type,
    bytes: u64,
    given: Option<(&'static str, Value<'a>)>,
}

impl<'a> Contents<'a> {
    /// `like` supplies the type and size that the table leaves out.
    fn declare(table: Table<'a>, like: Option<&Buffer>) -> Read<Self> {
        let given = table.one_of(&["file", "fill", "values"])?;
        let dtype = table.optional("dtype", Value::element_type)?;
        let len = table.optional("len", Value::integer::<u64>)?;
        let typed = || match (dtype, like) {
            (None, Some(like)) => Ok(like.element),
            _ => table.require("dtype")?.element_type(),
        };
        let (element, bytes) = match (given, like) {
            (Some(("file", file)), _) => {
                let array = open(file)?;
                (dtype.unwrap_or(array.element), check_dtype(&array, dtype, file)?)
            }
            (Some(("values", values)), _) => {
                (typed()?, (values.list(Ok)?.len() * typed()?.bytes()) as u64)
            }
            (_, Some(like)) => (typed()?, like.bytes.len() as u64),
            (_, None) => {
                let len: u64 = table.require("len")?.integer()?;
                (typed()?, len.saturating_mul(typed()?.bytes() as u64))
            }
        };
        let size = element.bytes() as u64;
        if len.is_some_and(|len| len.saturating_mul(size) != bytes) {
            let message = format!("the contents have {}", counted(bytes / size, "element"));
            return Err(table.require("len")?.error(message));
        }
        Ok(Contents { table, element, bytes, given })
    }

    /// Contents for a buffer that exists already.
    fn declare_for(table: Table<'a>, buffer: &Buffer) -> Read<Self> {
        let contents = Contents::declare(table, Some(buffer))?;
        let (name, has) = (&buffer.name, buffer.bytes.len() as u64);
        if contents.bytes != has {
            let given = contents.bytes;
            return Err(contents.place().error(format!("`{name}` has {has} bytes, not {given}")));
        }
        Ok(contents)
    }

    fn place(&self) -> Value<'a> {
        self.given.map_or(self.table.whole, |(_, value)| value)
    }

    fn make(&self, threads: usize) -> Read<Vec<u8>> {
        let element = self.element;
        let made = match self.given {
            Some(("file", file)) => open(file)?.read(),
            Some(("values", values)) => values
                .list(|value| value.number()?.encode(element).map_err(|e| value.locate(e)))
                .map(|elements| elements.concat()),
            Some((_, fill)) => {
                let named = fill.raw().as_str().map(Fill::named);
                let fill = named.unwrap_or_else(|| fill.number().map(Fill::Constant));
                fill.and_then(|fill| {
                    fill.bytes(element, self.bytes as usize / element.bytes(), threads)
                })
            }
            None => zeroed(self.bytes),
        };
        let mut bytes = made.map_err(|error| self.place().locate(error))?;
        bytes.resize(self.bytes as usize, 0);
        Ok(bytes)
    }

    /// Applies `unwritten`, `freed` and `untyped`.
    fn mark(&self, buffer: &mut Buffer) -> Read<()> {
        buffer.freed = self.table.optional("freed", Value::boolean)?.unwrap_or(false);
        buffer.description.is_untyped |=
            self.table.optional("untyped", Value::boolean)?.unwrap_or(false);
        let Some(ranges) = self.table.get("unwritten") else { return Ok(()) };
        let size = buffer.bytes.len();
        let unwritten = buffer.unwritten.get_or_insert_with(|| ByteMask::repeat(false, size));
        for range in ranges.list(Ok)? {
            match range.list(Value::integer::<usize>)?[..] {
                [start, end] if start <= end && end <= size => unwritten[start..end].fill(true),
                _ => Err(range.error(format!("expected [start, end], within {size} bytes")))?,
            }
        }
        Ok(())
    }

    fn address(&self) -> Read<Option<u64>> {
        self.table.optional("address", |value| match value.integer::<u64>()? {
            address if address > 0 && address.saturating_add(self.bytes) <= ADDRESS_END => {
                Ok(address)
            }
            _ => Err(value.error(format!("a buffer lies between 1 and {ADDRESS_END:#x}"))),
        })
    }
}

fn open(file: Value) -> Read<Array> {
    Array::open(&file.path()?).map_err(|error| file.locate(error))
}

/// A `dtype` beside a file renames its bits, and never converts them. Returns their size.
fn check_dtype(array: &Array, dtype: Option<Type>, file: Value) -> Read<u64> {
    match dtype {
        Some(dtype) if !holds_bits_of(array.element, dtype) => Err(file.error(format!(
            "the file holds {}, not {}",
            type_name(array.element),
            type_name(dtype)
        ))),
        Some(dtype) if !array.bytes.is_multiple_of(dtype.bytes() as u64) => {
            Err(file.error(format!("the file is not a whole number of {}", type_name(dtype))))
        }
        _ => Ok(array.bytes),
    }
}

fn holds_bits_of(stored: Type, wanted: Type) -> bool {
    let natural = npy::stored_type(wanted);
    let are_integers = !stored.is_float() && !natural.is_float();
    stored == wanted || stored == natural || (are_integers && stored.bits() == natural.bits())
}

type Declared<'a> = Vec<(&'a str, Contents<'a>)>;

/// The file's buffers, and their size with the program's variables.
fn declare_all<'a>(programs: &[Program], root: &Table<'a>) -> Read<(Declared<'a>, u64)> {
    let mut total = 0u64;
    let mut declared = Vec::new();
    for Named { name, value } in root.named("buffers")? {
        let contents = Contents::declare(value.table(BUFFER_KEYS)?, None)?;
        total = total.saturating_add(contents.bytes);
        let size = contents.table.get("len").unwrap_or(contents.place());
        check_size(total).map_err(|error| size.locate(error))?;
        declared.push((name, contents));
    }
    total = programs.iter().map(outline::variable_bytes).fold(total, u64::saturating_add);
    check_size(total).map_err(|error| root.whole.locate(error))?;
    Ok((declared, total))
}

/// Adds the file's buffers with no contents, and returns the size that the job would have.
pub fn add_empty(job: &mut Job, programs: &[Program], root: &Table) -> Read<u64> {
    let (declared, total) = declare_all(programs, root)?;
    for (name, contents) in declared {
        let buffer = job.add_buffer(name, contents.element, Vec::new());
        buffer.address = contents.address()?.unwrap_or(buffer.address);
    }
    Ok(total)
}

/// Adds the file's buffers, then the program's variables.
pub fn add(
    job: &mut Job,
    programs: Vec<Program>,
    root: &Table,
    threads: usize,
) -> Read<Vec<Arc<Module>>> {
    let (declared, _) = declare_all(&programs, root)?;
    let mut places = IndexMap::new();
    for (index, (name, contents)) in declared.iter().enumerate() {
        let buffer = job.add_buffer(name, contents.element, contents.make(threads)?);
        if contents.given.is_none() {
            buffer.mark_unwritten();
        }
        if let Some(("file", file)) = contents.given {
            let Array { element, shape, .. } = open(file)?;
            if element.bytes() == contents.element.bytes() {
                buffer.description.shape = Shape::dense(&shape);
            }
        }
        contents.mark(buffer)?;
        buffer.address = contents.address()?.unwrap_or(buffer.address);
        places.extend(contents.table.get("address").map(|place| (index, place)));
    }
    let add_module = |program| (job.buffers.len(), job.add_module(program));
    let mut modules = Vec::from_iter(programs.into_iter().map(add_module));
    for Named { name, value } in root.named("variables")? {
        let has_it = |(_, module): &(_, Arc<Module>)| {
            module.program.variables.iter().any(|it| it.symbol == name || it.name == name)
        };
        let owner = modules.iter().position(has_it).unwrap_or(0);
        let (first, module) = &mut modules[owner];
        let module = Arc::get_mut(module).expect("no launch holds the module yet");
        let index = set_variable(job, (module, *first), name, value, threads)?;
        places.extend(value.table(BUFFER_KEYS)?.get("address").map(|place| (index, place)));
    }
    check_overlaps(job, &places)?;
    Ok(modules.into_iter().map(|(_, module)| module).collect())
}

/// The module comes with the index of its first buffer. Returns that of the variable's.
fn set_variable(
    job: &mut Job,
    (module, first): (&mut Module, usize),
    name: &str,
    value: Value,
    threads: usize,
) -> Read<usize> {
    let variables = &module.program.variables;
    let globals = || variables.iter().enumerate().filter(|(_, v)| v.space == Space::Global);
    let find = |spelling: fn(&Variable) -> &str| {
        globals().enumerate().find(|(_, (_, variable))| spelling(variable) == name)
    };
    let (rank, (id, _)) = find(|v| &v.symbol).or_else(|| find(|v| &v.name)).ok_or_else(|| {
        let error = value.error(format!("the code has no global variable called `{name}`"));
        error.suggesting(name, globals().map(|(_, variable)| variable.name.as_str()))
    })?;
    let index = first + rank;
    let buffer = &mut job.buffers[index];
    let contents = Contents::declare_for(value.table(BUFFER_KEYS)?, buffer)?;
    buffer.element = contents.element;
    if contents.given.is_some() {
        buffer.bytes = contents.make(threads)?;
        buffer.unwritten = None;
    }
    contents.mark(buffer)?;
    if let Some(address) = contents.address()? {
        let old = std::mem::replace(&mut buffer.address, address);
        module.addresses[id] = address;
        follow_move(job, (module, first), id, old);
    }
    Ok(index)
}

/// Mends the initial pointers that still hold a moved variable's old address.
fn follow_move(job: &mut Job, (module, first): (&Module, usize), moved: usize, old: u64) {
    let globals = module.program.variables.iter().filter(|v| v.space == Space::Global);
    for (variable, buffer) in globals.zip(&mut job.buffers[first..]) {
        for pointer in variable.pointers.iter().filter(|pointer| pointer.to.0 as usize == moved) {
            let from = |base: u64| base.wrapping_add_signed(pointer.offset).to_le_bytes();
            let bytes = &mut buffer.bytes[pointer.at..pointer.at + 8];
            if *bytes == from(old) {
                bytes.copy_from_slice(&from(module.addresses[moved]));
            }
        }
    }
}

/// `places` has the `address` of each buffer that was given one.
fn check_overlaps(job: &Job, places: &IndexMap<usize, Value>) -> Read<()> {
    let mut buffers: Vec<_> = job.buffers.iter().enumerate().collect();
    buffers.sort_by_key(|(_, buffer)| (buffer.address, buffer.bytes.len()));
    for [(i, low), (j, high)] in buffers.array_windows() {
        if low.address + low.bytes.len() as u64 > high.address
            && let Some(place) = places.get(j).or(places.get(i))
        {
            let error = place.error(format!("`{}` overlaps `{}`", high.name, low.name));
            return Err(error.with_help(
                "for two views of one buffer, pass `{ buffer = \"NAME\", offset = BYTES }`",
            ));
        }
    }
    Ok(())
}

/// The index of the buffer or module variable with this name.
pub fn find(job: &Job, name: &str, written_at: Value) -> Read<usize> {
    let names = || job.buffers.iter().map(|buffer| buffer.name.as_str());
    names().position(|known| known == name).ok_or_else(|| {
        written_at
            .error(format!("there is no buffer called `{name}`"))
            .with_help(format!("declare it under `[buffers.{name}]`"))
            .suggesting(name, names())
    })
}

/// The address that a table's `buffer` and `offset` name, and that buffer.
pub fn pointer<'j>(job: &'j Job, table: &Table) -> Read<(u64, &'j Buffer)> {
    let name = table.require("buffer")?;
    let buffer = &job.buffers[find(job, name.string()?, name)?];
    let offset = table.optional("offset", Value::integer)?.unwrap_or(0);
    let is_multicast = table.optional("multicast", Value::boolean)?.unwrap_or(false);
    let window =
        if is_multicast { u64::from(warpsift_ir::address::MULTICAST_BIT) << 32 } else { 0 };
    Ok(((buffer.address | window).wrapping_add_signed(offset), buffer))
}

pub fn add_expectations(job: &mut Job, root: &Table, threads: usize) -> Read<()> {
    for Named { name, value } in root.named("expect")? {
        let index = find(job, name, value)?;
        let buffer = &job.buffers[index];
        let contents = Contents::declare_for(value.table(EXPECT_KEYS)?, buffer)?;
        if contents.given.is_none() {
            return Err(value.error("`file`, `fill` or `values` is missing"));
        }
        if !holds_bits_of(contents.element, buffer.element) {
            let (has, given) = (type_name(buffer.element), type_name(contents.element));
            return Err(contents.place().error(format!("`{name}` holds {has}, not {given}")));
        }
        let bound = |key| {
            contents.table.optional(key, |value| match value.number()?.as_f64() {
                bound if bound >= 0.0 => Ok(bound),
                _ => Err(value.error("a tolerance must be zero or more")),
            })
        };
        let (relative, absolute) = (bound("rtol")?, bound("atol")?);
        let tolerance = relative.or(absolute).map(|_| Tolerance {
            relative: relative.unwrap_or(0.0),
            absolute: absolute.unwrap_or(0.0),
        });
        job.expectations.push(Expectation {
            buffer: index,
            bytes: contents.make(threads)?,
            tolerance,
        });
    }
    Ok(())
}
