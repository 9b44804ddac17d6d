//! `[tensor_maps]`, held to the rules by which the driver encodes a map.

use indexmap::IndexMap;
use warpsift_ir::{Corners, Job, TensorMap, Type, hardware_map};

use super::value::{Named, Read, Table, Value};
use super::{buffers, type_name};

const KEYS: &[&str] = &[
    "buffer",
    "offset",
    "dtype",
    "dims",
    "strides",
    "box",
    "element_strides",
    "swizzle",
    "swizzle_atom",
    "fill",
    "im2col",
];
const PACKED_TYPES: [&str; 3] = ["b4x16", "b4x16_p64", "b6x16_p32"];
/// Stored as `f32`, and rounded as it is loaded.
const TF32: &str = "tf32";
/// Of the address, the strides and a box's rows.
const ALIGNMENT: u64 = 16;

pub type TensorMaps<'a> = IndexMap<&'a str, TensorMap>;

pub fn read<'a>(job: &Job, root: &Table<'a>) -> Read<TensorMaps<'a>> {
    let read_named = |Named { name, value }: Named<'a>| {
        if job.buffers.iter().any(|buffer| buffer.name == name) {
            return Err(value.error(format!("`{name}` is also the name of a buffer")));
        }
        Ok((name, read_map(job, &value.table(KEYS)?)?))
    };
    root.named("tensor_maps")?.into_iter().map(read_named).collect()
}

fn read_map(job: &Job, table: &Table) -> Read<TensorMap> {
    let (address, buffer) = buffers::pointer(job, table)?;
    if !address.is_multiple_of(ALIGNMENT) {
        let place = table.get("offset").unwrap_or(table.whole);
        return Err(place.error("a tensor must start at a multiple of 16 bytes"));
    }
    let name = table.get("dtype").and_then(|it| it.raw().as_str());
    let packing =
        PACKED_TYPES.iter().position(|&it| Some(it) == name).map(|at| TensorMap::PACKINGS[at]);
    let element = match packing {
        Some(_) => Type::U8,
        None if name == Some(TF32) => Type::Tf32,
        None => table.optional("dtype", Value::element_type)?.unwrap_or(buffer.element),
    };
    if element.bytes() > 8 {
        return Err(table.whole.error("a tensor's elements have at most 8 bytes"));
    }
    let dims = table.require("dims")?;
    let (key, shape) = match table.one_of(&["box", "im2col"])? {
        Some(given) => given,
        None => ("box", table.require("box")?),
    };
    let rank = dims.list(Ok)?.len();
    if !(1..=5).contains(&rank) {
        return Err(dims.error("a tensor has 1 to 5 dimensions"));
    }
    let strides = if rank == 1 { table.get("strides") } else { Some(table.require("strides")?) };
    let (box_dims, im2col) = match key {
        "box" => (axes(shape, rank, 1, |dim| between_one_and(256, dim))?, None),
        _ => pixels(shape, rank)?,
    };
    let map = TensorMap {
        address,
        packing,
        im2col,
        swizzle_atom: table.optional("swizzle_atom", swizzle_atom)?.unwrap_or(16),
        element,
        rank,
        dims: axes(dims, rank, 1, |dim| between_one_and(u32::MAX, dim))?,
        strides: strides.map_or(Ok([0; 4]), |list| axes(list, rank - 1, 0, stride))?,
        box_dims,
        element_strides: table
            .optional("element_strides", |list| axes(list, rank, 1, |n| between_one_and(8, n)))?
            .unwrap_or([1; 5]),
        swizzle_bytes: table.optional("swizzle", swizzle)?.unwrap_or(0),
        fills_with_nan: table.optional("fill", fills_with_nan)?.unwrap_or(false),
    };
    check_row(&map).map_err(|message| shape.error(message))?;
    match table.get("swizzle_atom") {
        Some(atom) if map.swizzle_bytes != 128 => {
            Err(atom.error("this goes only with a swizzle of 128"))
        }
        _ => map.flaw().map_or(Ok(map), |rule| Err(table.whole.error(rule))),
    }
}

/// All the keys of the map in these bytes but its place, if a table can give it back.
pub fn keys_of(bytes: &[u8]) -> Option<(u64, toml::Table)> {
    let bytes = bytes.try_into().ok()?;
    // A table gives back our layout, and a kernel may count on the GPU's.
    let map = TensorMap::decode(bytes).filter(|_| !hardware_map::is_layout_of(bytes))?;
    let rank = map.rank;
    let has_odd_atom = map.swizzle_atom != 16;
    if map.flaw().is_some()
        || map.dims[..rank].contains(&0)
        || (has_odd_atom && map.swizzle_bytes != 128)
    {
        return None;
    }
    let dtype = match TensorMap::PACKINGS.iter().position(|&it| Some(it) == map.packing) {
        Some(at) => PACKED_TYPES[at],
        None if map.element == Type::Tf32 => TF32,
        None => type_name(map.element),
    };
    let mut table = toml::Table::new();
    let mut put = |key: &str, value: toml::Value| table.insert(key.into(), value);
    put("dtype", dtype.into());
    put("dims", map.dims[..rank].to_vec().into());
    put("strides", Vec::from_iter(map.strides[..rank - 1].iter().map(|&it| it as i64)).into());
    match map.im2col {
        None => put("box", map.box_dims[..rank].to_vec().into()),
        Some(corners) => {
            let corner = |axes: [i16; 3]| axes.map(i64::from)[..rank - 2].to_vec();
            let (lower, upper) = (corner(corners.lower), corner(corners.upper));
            let [channels, pixels, ..] = map.box_dims;
            let im2col = toml::toml! {
                lower = lower
                upper = upper
                channels = channels
                pixels = pixels
            };
            put("im2col", im2col.into())
        }
    };
    let steps = &map.element_strides[..rank];
    let optional: [(&str, bool, toml::Value); 4] = [
        ("element_strides", steps.iter().any(|&step| step != 1), steps.to_vec().into()),
        ("swizzle", map.swizzle_bytes != 0, map.swizzle_bytes.into()),
        ("swizzle_atom", has_odd_atom, map.swizzle_atom.into()),
        ("fill", map.fills_with_nan, "nan".into()),
    ];
    for (key, _, value) in optional.into_iter().filter(|(_, is_set, _)| *is_set) {
        put(key, value);
    }
    Some((map.address, table))
}

/// The box and the corners that an `im2col` table gives.
fn pixels(value: Value, rank: usize) -> Read<([u32; 5], Option<Corners>)> {
    if rank < 3 {
        return Err(value.error("an im2col tensor has 3 to 5 dimensions"));
    }
    let table = value.table(&["lower", "upper", "channels", "pixels"])?;
    let corner = |key| axes(table.require(key)?, rank - 2, 0, |it| it.integer::<i16>());
    let channels = between_one_and(256, table.require("channels")?)?;
    let pixels = between_one_and(TensorMap::MOST_PIXELS, table.require("pixels")?)?;
    Ok((
        [channels, pixels, 1, 1, 1],
        Some(Corners { lower: corner("lower")?, upper: corner("upper")? }),
    ))
}

fn swizzle_atom(value: Value) -> Read<u32> {
    let bytes = value.integer().ok().filter(|&it| TensorMap::SWIZZLE_ATOMS.contains(&Some(it)));
    bytes.ok_or_else(|| value.error("the atoms that are modelled have 16, 32 or 64 bytes"))
}

fn check_row(map: &TensorMap) -> Result<(), String> {
    let (row, swizzle) = (map.row_bytes(), map.swizzle_bytes);
    if !u64::from(row).is_multiple_of(ALIGNMENT) {
        return Err(format!("the box's rows have {row} bytes, which is not a multiple of 16"));
    }
    if swizzle != 0 && row > swizzle {
        return Err(format!("the box's rows have {row} bytes, more than the swizzle of {swizzle}"));
    }
    Ok(())
}

fn axes<T: Copy, const N: usize>(
    list: Value,
    count: usize,
    padding: T,
    read: impl Fn(Value) -> Read<T>,
) -> Read<[T; N]> {
    let values = list.list(read)?;
    if values.len() != count {
        return Err(list.error(format!("expected a list of {count}, found {}", values.len())));
    }
    Ok(std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(padding)))
}

fn between_one_and(most: u32, value: Value) -> Read<u32> {
    let number = Some(value.integer()?).filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| value.error(format!("expected a number from 1 to {most}")))
}

fn stride(value: Value) -> Read<u64> {
    let bytes = Some(value.integer::<u64>()?);
    let bytes = bytes.filter(|&bytes| bytes.is_multiple_of(ALIGNMENT) && bytes < 1 << 40);
    bytes.ok_or_else(|| value.error("a stride is a multiple of 16 bytes, below 2^40"))
}

fn fills_with_nan(value: Value) -> Read<bool> {
    match value.raw().as_str() {
        Some("nan") => Ok(true),
        Some("zero") => Ok(false),
        _ => Err(value.error("what lies outside a tensor reads as \"zero\" or \"nan\"")),
    }
}

fn swizzle(value: Value) -> Read<u32> {
    let bytes = Some(value.integer()?).filter(|bytes| TensorMap::SWIZZLES.contains(bytes));
    bytes.ok_or_else(|| value.error("a swizzle is 0, 32, 64 or 128"))
}
