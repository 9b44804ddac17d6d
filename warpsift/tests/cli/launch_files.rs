//! The bytes that a launch file gives a job.

use warpsift::{Case, Loader};
use warpsift_ir::{InputError, TensorMap, Type};
use warpsift_readers::launch::npy;

use crate::folder::Folder;

const PTX: &str = "
.version 8.0
.target sm_90
.address_size 64
.global .align 4 .u32 weights[2] = {1, 2};
.global .align 8 .u64 to_weights = weights;
.visible .entry k(
    .param .u64 p, .param .u32 n, .param .f32 x,
    .param .align 8 .b8 s[16], .param .align 64 .b8 m[128]
) {
    .reg .b64 %rd;
    ld.global.u64 %rd, [to_weights];
    ret;
}";

const LAUNCH: &str = r#"
source = "k.ptx"

[buffers.a]
dtype = "f16"
len = 4096
fill = "hash"
address = 0x10000
unwritten = [[2, 6]]

[variables.weights]
values = [7, 8]
dtype = "u32"
address = 0x200

[tensor_maps.map]
buffer = "a"
offset = 128
dims = [64, 32]
strides = [128]
box = [64, 8]
swizzle = 128

[[launch]]
kernel = "k"
grid = 2
block = [32, 2]
cooperative = true
args = [{ buffer = "a", offset = 8 }, -2, 3, { fields = [{ at = 0, value = "a" }, { at = 12, dtype = "i16", value = -1 }] }, "map"]

[[launch]]
kernel = "k"
grid = 1
block = 1
stream = 1
after = [0]
args = [0, 4294967295, nan, { bytes = "000102030405060708090a0b0c0d0e0f" }, "map"]

[expect.weights]
values = [7, 8]
dtype = "u32"
atol = 1
"#;

fn load(folder: &Folder, file: &str) -> Result<Case, InputError> {
    Ok(Loader::default().load(folder.path(file).to_str().unwrap())?.remove(0))
}

fn folder_with(launch: &str) -> Folder {
    let folder = Folder::new();
    folder.write("k.ptx", PTX);
    folder.write("k.toml", launch);
    folder
}

fn contents(folder: &Folder, table: &str) -> Result<Vec<u8>, String> {
    folder.write("k.toml", format!("{LAUNCH}[buffers.b]\n{table}"));
    Ok(load(folder, "k.toml").map_err(|error| error.message)?.job.buffers.remove(1).bytes)
}

#[test]
fn every_form_of_argument_lands_in_its_parameters_bytes() {
    let job = load(&folder_with(LAUNCH), "k.toml").unwrap().job;
    let (first, second) = (&job.launches[0], &job.launches[1]);
    assert_eq!(first.arguments[..8], 0x10008u64.to_le_bytes());
    assert_eq!(first.arguments[8..16], [(-2i32).to_le_bytes(), 3f32.to_le_bytes()].concat());
    assert_eq!(first.arguments[16..32], [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 0, 0]);
    let map = TensorMap::decode(first.arguments[64..].try_into().unwrap()).unwrap();
    assert_eq!((map.address, map.element, map.rank, map.strides[0]), (0x10080, Type::F16, 2, 128));
    assert_eq!(second.arguments[8..12], [255; 4]);
    assert_eq!(second.arguments[16..32], Vec::from_iter(0..16));
    assert_eq!((first.grid, first.block), ([2, 1, 1], [32, 2, 1]));
    assert!(first.workspace != 0 && second.workspace == 0);
    assert_eq!((second.stream, &second.after[..]), (1, &[0][..]));
}

#[test]
fn a_moved_variable_keeps_the_pointers_to_it() {
    let job = load(&folder_with(LAUNCH), "k.toml").unwrap().job;
    let named = |name| job.buffers.iter().find(|buffer| buffer.name == name).unwrap();
    assert_eq!(named("weights").bytes, [7, 0, 0, 0, 8, 0, 0, 0]);
    assert_eq!(named("to_weights").bytes, 0x200u64.to_le_bytes());
    assert_eq!(Vec::from_iter(named("a").unwritten.as_ref().unwrap().iter_ones()), [2, 3, 4, 5]);
}

#[test]
fn a_saved_job_loads_to_the_same_memory_launches_and_target() {
    let folder = folder_with(LAUNCH);
    let mut case = load(&folder, "k.toml").unwrap();
    std::sync::Arc::make_mut(&mut case.job.target).limits.multiprocessors = 3;
    case.save(&folder.path("saved"), false).unwrap();
    let essence = |case: Case| {
        let job = case.job;
        let mut buffers = Vec::from_iter(job.buffers.into_iter().map(|buffer| {
            let unwritten = buffer.unwritten.map(|bits| bits.to_bitvec());
            (buffer.address, buffer.bytes, unwritten, buffer.element.bytes())
        }));
        buffers.sort();
        let launches = Vec::from_iter(job.launches.into_iter().map(|l| {
            (l.arguments, l.grid, l.block, l.cooperative, l.workspace, l.stream, l.after)
        }));
        let expected = Vec::from_iter(job.expectations.into_iter().map(|expectation| {
            (expectation.bytes, expectation.tolerance.map(|tolerance| tolerance.absolute))
        }));
        (buffers, launches, expected, job.target)
    };
    assert!(case.save(&folder.path("saved"), false).is_err());
    assert_eq!(essence(load(&folder, "saved/launch.toml").unwrap()), essence(case));
}

#[test]
fn tensor_maps_are_saved_as_tables_even_inside_a_struct() {
    let more = "[tensor_maps.rounded]\nbuffer = 'a'\ndtype = 'tf32'\ndims = [8, 4, 4]\n\
        strides = [32, 128]\nim2col = { lower = [-1], upper = [1], channels = 8, pixels = 16 }\n\
        element_strides = [1, 2, 1]\nfill = 'nan'\n";
    let wrapped = "{ fields = [{ at = 0, value = 'a' }, { at = 64, value = 'rounded' }, \
        { at = 192, value = 'map' }, { at = 320, bytes = '07' }] }]";
    let folder = folder_with(&(LAUNCH.replace("\"map\"]", wrapped) + more));
    folder.write("k.ptx", PTX.replace("m[128]", "m[384]"));
    let case = load(&folder, "k.toml").unwrap();
    case.save(&folder.path("saved"), false).unwrap();
    let text = std::fs::read_to_string(folder.path("saved/launch.toml")).unwrap();
    assert_eq!(text.matches("[tensor_maps.a_map").count(), 3, "{text}");
    assert!(text.contains("dtype = \"tf32\"") && text.contains("box = [64, 8]"), "{text}");
    let saved = load(&folder, "saved/launch.toml").unwrap();
    assert_eq!(saved.job.launches[1].arguments, case.job.launches[1].arguments);
}

#[test]
fn fills_give_the_same_numbers_in_every_type() {
    let folder = folder_with("");
    let fill =
        |dtype, fill| contents(&folder, &format!("dtype = '{dtype}'\nlen = 4\nfill = {fill}"));
    let halves = |bits: [u16; 4]| Ok(bits.map(u16::to_le_bytes).concat());
    assert_eq!(fill("u8", "'hash'"), Ok(vec![0, 4, 1, 6]));
    assert_eq!(fill("i64", "'hash'"), Ok([0, 4, 1, 6].map(i64::to_le_bytes).concat()));
    assert_eq!(fill("f32", "'hash'"), Ok([0., 4., 1., 6.].map(f32::to_le_bytes).concat()));
    assert_eq!(fill("f16", "'hash'"), halves([0, 0x4400, 0x3c00, 0x4600]));
    assert_eq!(fill("e4m3", "'hash'"), Ok(vec![0, 0x48, 0x38, 0x4c]));
    assert_eq!(fill("bf16", "'iota'"), halves([0, 0x3f80, 0x4000, 0x4040]));
    assert_eq!(fill("f64", "'iota'"), Ok([0., 1., 2., 3.].map(f64::to_le_bytes).concat()));
    assert_eq!(fill("i16", "-2"), halves([0xfffe; 4]));
    // Just above a tie: rounding through f32 first would give 1.
    assert_eq!(fill("f16", "1.0004882812509095"), halves([0x3c01; 4]));
    assert_eq!(fill("f16", "1e6"), Err("1000000.0 does not fit in f16".into()));
    assert_eq!(fill("u8", "-1"), Err("-1 does not fit in u8".into()));
}

#[test]
fn numpy_files_are_read_in_either_byte_order_and_never_converted() {
    let folder = folder_with("");
    let file = npy::encode(Type::U16, &[1, 2, 3, 4]);
    folder.write("b.npy", &file);
    assert_eq!(contents(&folder, "file = 'b.npy'\ndtype = 'bf16'"), Ok(vec![1, 2, 3, 4]));
    let converted = contents(&folder, "file = 'b.npy'\ndtype = 'f32'");
    assert_eq!(converted, Err("the file holds u16, not f32".into()));

    let order = file.iter().position(|&byte| byte == b'<').unwrap();
    folder.write("b.npy", [&file[..order], b">", &file[order + 1..]].concat());
    assert_eq!(contents(&folder, "file = 'b.npy'"), Ok(vec![2, 1, 4, 3]));

    for header in ["[".repeat(100), format!("{{'shape': ({0}, {0})}}", 1u64 << 40)] {
        folder.write("b.npy", [&file[..8], &[header.len() as u8, 0], header.as_bytes()].concat());
        assert!(contents(&folder, "file = 'b.npy'").unwrap_err().ends_with("of plain numbers"));
    }
    folder.write("b.npy", &file[..file.len() - 1]);
    assert!(contents(&folder, "file = 'b.npy'").unwrap_err().ends_with("it ends too early"));
}

#[test]
fn an_edited_program_runs_on_the_same_job() {
    let case = load(&Folder::new(), "launch.toml").unwrap();
    let mut program = case.program().unwrap().clone();
    for block in program.functions.iter_mut().flat_map(|function| &mut function.blocks) {
        block.instructions.retain(|one| !matches!(one.op, warpsift_ir::Op::Barrier(_)));
    }
    let is_clean =
        |mut case: Case| case.check(&Default::default()).result.unwrap().findings.is_empty();
    assert!(!is_clean(case.with_program(program)));
    assert!(is_clean(case));
}
