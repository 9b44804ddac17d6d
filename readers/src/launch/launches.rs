//! `[[launch]]`: shapes, arguments, and the order among launches.

use std::sync::Arc;

use hashbrown::HashMap;
use toml::de::DeValue;
use warpsift_ir::{Job, Module, Parameter};

use super::arguments::{check_count, parameters_of};
use super::code::has_kernel;
use super::tensor_maps::{self, TensorMaps};
use super::value::{Read, Table, Value};
use super::{Argument, Call, add_launch, buffers, counted, find_kernel};

const KEYS: &[&str] = &[
    "kernel",
    "grid",
    "block",
    "cluster",
    "shared_bytes",
    "cooperative",
    "workspace",
    "args",
    "stream",
    "after",
    "dependent",
    "device",
];
const ARGUMENT_KEYS: &[&str] =
    &["fields", "bytes", "buffer", "offset", "multicast", "dtype", "value"];
const FIELD_KEYS: &[&str] = &["at", "bytes", "buffer", "offset", "multicast", "dtype", "value"];

fn tables<'a>(root: &Table<'a>) -> Read<Vec<Table<'a>>> {
    let help = "begin each launch with `[[launch]]`";
    let list = root.require("launch").map_err(|error| error.with_help(help))?;
    match list.list(Ok).map_err(|error| error.with_help(help))? {
        launches if launches.is_empty() => Err(list.error("there is no launch").with_help(help)),
        launches => launches.into_iter().map(|launch| launch.table(KEYS)).collect(),
    }
}

pub fn kernels<'a>(root: &Table<'a>) -> Read<Vec<Value<'a>>> {
    tables(root)?.iter().map(|launch| launch.require("kernel")).collect()
}

pub fn add(job: &mut Job, modules: &[Arc<Module>], root: &Table) -> Read<()> {
    let maps = tensor_maps::read(job, root)?;
    let indices = job.buffers.iter().enumerate().rev().map(|(index, it)| (it.name.clone(), index));
    let indices = indices.collect();
    tables(root)?.iter().try_for_each(|table| add_one(job, modules, &maps, &indices, table))
}

/// The one source that has a kernel of this name.
fn module_with<'m>(modules: &'m [Arc<Module>], name: Value) -> Read<&'m Arc<Module>> {
    let wanted = name.string()?;
    let mut found = modules.iter().filter(|it| has_kernel(&it.program, wanted));
    match (found.next(), found.next()) {
        (_, Some(_)) => Err(name.error(format!("several sources have a kernel called `{wanted}`"))),
        (first, None) => Ok(first.unwrap_or(&modules[0])),
    }
}

fn add_one(
    job: &mut Job,
    modules: &[Arc<Module>],
    maps: &TensorMaps,
    indices: &HashMap<String, usize>,
    table: &Table,
) -> Read<()> {
    let name = table.require("kernel")?;
    let module = module_with(modules, name)?;
    let kernel = find_kernel(&module.program, name.string()?).map_err(|e| name.locate(e))?;
    let written = table.optional("args", |list| list.list(Ok))?.unwrap_or_default();
    check_count(module, kernel, written.len())
        .map_err(|error| table.get("args").unwrap_or(table.whole).locate(error))?;
    let names = Names { job, maps, indices };
    let arguments = written.into_iter().zip(parameters_of(module, kernel));
    let flag = |key| table.optional(key, Value::boolean).map(Option::unwrap_or_default);
    let count = |key| table.optional(key, Value::integer::<u32>).map(Option::unwrap_or_default);
    let workspace = table.optional("workspace", |value| names.address(value))?;
    let call = Call {
        grid: shape(table.require("grid")?)?,
        block: shape(table.require("block")?)?,
        cluster: table.optional("cluster", shape)?,
        shared_bytes: count("shared_bytes")?,
        cooperative: flag("cooperative")? && workspace.is_none(),
        arguments: arguments.map(|(value, to)| names.argument(value, to)).collect::<Read<_>>()?,
    };
    let earlier = job.launches.len();
    let launch = add_launch(job, module, kernel, &call)?;
    launch.cooperative = flag("cooperative")?;
    launch.workspace = workspace.unwrap_or(launch.workspace);
    launch.stream = count("stream")?;
    launch.device = count("device")?;
    launch.dependent = flag("dependent")?;
    launch.after = table.optional("after", |list| after(list, earlier))?.unwrap_or_default();
    launch.written_at = Some(whole_launch(table));
    Ok(())
}

/// From the header to the last of the keys that a target's limits apply to.
fn whole_launch(table: &Table) -> warpsift_ir::Excerpt {
    let mut excerpt = table.whole.excerpt();
    let keys = ["grid", "block", "cluster", "shared_bytes", "cooperative"];
    let ends = keys.iter().filter_map(|key| table.get(key)).map(|value| value.span().end);
    excerpt.span.end = ends.fold(excerpt.span.end, usize::max);
    excerpt
}

fn shape(value: Value) -> Read<[u32; 3]> {
    let axes = match value.raw() {
        DeValue::Integer(_) => vec![value.integer()?],
        _ => value.list(Value::integer)?,
    };
    if !(1..=3).contains(&axes.len()) {
        return Err(value.error("expected one to three numbers, such as [256, 1, 1]"));
    }
    Ok(std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or(1)))
}

fn after(list: Value, earlier: usize) -> Read<Vec<usize>> {
    list.list(|value| match value.integer()? {
        index if index < earlier => Ok(index),
        index => Err(value
            .error(format!("launch {index} does not come before this one"))
            .with_help(format!("launches count from 0, and this is launch {earlier}"))),
    })
}

/// What a name among the arguments can stand for.
struct Names<'a> {
    job: &'a Job,
    maps: &'a TensorMaps<'a>,
    /// Of the buffers that there were before the first launch.
    indices: &'a HashMap<String, usize>,
}

impl Names<'_> {
    fn address(&self, name: Value) -> Read<u64> {
        let index = match self.indices.get(name.string()?) {
            Some(&index) => index,
            None => buffers::find(self.job, name.string()?, name)?,
        };
        Ok(self.job.buffers[index].address)
    }

    fn named(&self, name: Value) -> Read<Argument> {
        match self.maps.get(name.string()?) {
            Some(map) => Ok(Argument::Bytes(map.encode().to_vec())),
            None => self.address(name).map(Argument::Address),
        }
    }

    fn argument(&self, value: Value, parameter: &Parameter) -> Read<Argument> {
        let argument = match value.raw() {
            DeValue::String(_) => self.named(value)?,
            DeValue::Table(_) => {
                let table = value.table(ARGUMENT_KEYS)?;
                Argument::Bytes(match table.one_of(&["fields", "bytes", "buffer", "value"])? {
                    Some(("fields", fields)) => self.fields(fields, parameter.bytes.len())?,
                    _ => self.bytes(&table)?,
                })
            }
            _ => Argument::Number(value.number()?),
        };
        argument.encode(parameter).map(Argument::Bytes).map_err(|error| value.locate(error))
    }

    fn fields(&self, fields: Value, size: usize) -> Read<Vec<u8>> {
        let mut whole = vec![0; size];
        for field in fields.list(|field| field.table(FIELD_KEYS))? {
            let (at, bytes) = (field.require("at")?, self.bytes(&field)?);
            let rest = whole.get_mut(at.integer::<usize>()?..);
            let slot = rest.and_then(|rest| rest.get_mut(..bytes.len())).ok_or_else(|| {
                let field = counted(bytes.len() as u64, "byte");
                at.error(format!("a field of {field} here passes the end of the struct's {size}"))
            })?;
            slot.copy_from_slice(&bytes);
        }
        Ok(whole)
    }

    /// A value whose own table says how wide it is.
    fn bytes(&self, table: &Table) -> Read<Vec<u8>> {
        match table.one_of(&["bytes", "buffer", "value"])? {
            Some(("bytes", digits)) => hexadecimal(digits),
            Some(("buffer", _)) => Ok(buffers::pointer(self.job, table)?.0.to_le_bytes().to_vec()),
            _ => match table.require("value")? {
                name if name.raw().is_str() => match self.maps.get(name.string()?) {
                    Some(map) => Ok(map.encode().to_vec()),
                    None => {
                        let offset = table.optional("offset", Value::integer)?.unwrap_or(0);
                        Ok(self.address(name)?.wrapping_add_signed(offset).to_le_bytes().to_vec())
                    }
                },
                number => {
                    let ty = table.require("dtype")?.element_type()?;
                    number.number()?.encode(ty).map_err(|error| number.locate(error))
                }
            },
        }
    }
}

fn hexadecimal(value: Value) -> Read<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8);
    let bytes: Option<_> = value.string()?.as_bytes().chunks(2).map(byte).collect();
    bytes.ok_or_else(|| value.error("expected two hexadecimal digits for each byte"))
}
