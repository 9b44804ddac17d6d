//! Copies, fills and frees as kernels, so that they can race with whatever they overlap.

use std::sync::Arc;

use warpsift_ir::{InputError, Launch, Module, NoteClass, Target, Title};
use warpsift_readers::launch::find_kernel;
use warpsift_readers::{Input, ptx};
use warpsift_sim::{Kind, Note, Waiver};

const FILE: &str = "cuda-runtime.ptx";
const BLOCK: u32 = 256;
/// What one thread moves: its bytes, its type and its registers.
const WIDTHS: [(u64, &str, &str); 3] =
    [(16, "v4.u32", "{%a, %b, %c, %d}"), (4, "u32", "%a"), (1, "u8", "%a")];

#[derive(Clone, Copy)]
pub enum Transfer {
    Copy {
        from: u64,
    },
    Fill {
        value: u8,
    },
    /// Whoever gets the memory next may write all of it.
    Free,
}

fn kernel(call: &str, (width, ty, words): (u64, &str, &str)) -> String {
    let span = u64::from(BLOCK) * width;
    let (load, effect) = match call {
        "cudaMemcpy" => (
            format!("ld.global.{ty} {words}, [%from];  // the copy reads its source"),
            "the copy writes its destination",
        ),
        "cudaMemset" => (String::new(), "the memory is filled"),
        _ => (String::new(), "the memory is freed"),
    };
    format!(
        "
.visible .entry {call}_{width}(.param .u64 to, .param .u64 from, .param .u64 bytes) {{
    .reg .u32 %a, %b, %c, %d;
    .reg .u64 %to, %from, %bytes, %at;
    .reg .pred %is_past;
    ld.param.u64 %to, [to]; ld.param.u64 %from, [from]; ld.param.u64 %bytes, [bytes];
    mov.u32 %a, %ctaid.x; mov.u32 %b, %tid.x;
    mul.wide.u32 %at, %a, {span}; mad.wide.u32 %at, %b, {width}, %at;
    setp.ge.u64 %is_past, %at, %bytes;
    @%is_past ret;
    cvt.u32.u64 %a, %from; mov.u32 %b, %a; mov.u32 %c, %a; mov.u32 %d, %a;
    add.u64 %to, %to, %at; add.u64 %from, %from, %at;
    {load}
    st.global.{ty} [%to], {words};  // {effect}
    ret;
}}
"
    )
}

/// The kernels' PTX, with no header.
pub fn kernels() -> String {
    let calls = ["cudaMemcpy", "cudaMemset", "cudaFreeAsync"];
    calls.iter().flat_map(|call| WIDTHS.map(|width| kernel(call, width))).collect()
}

fn input() -> Input {
    Input::new(FILE, &format!(".version 7.0\n.target sm_70\n.address_size 64\n{}", kernels()))
}

pub fn module(target: &Target) -> Result<Arc<Module>, InputError> {
    Ok(Arc::new(Module { program: ptx::read(&input(), target)?, addresses: Vec::new() }))
}

/// A copy may move bytes that nothing has written.
pub fn waivers() -> Vec<Waiver> {
    let text = input().text;
    let stores = text.lines().zip(1..).filter(|(line, _)| line.contains("the copy writes"));
    let waiver = |(_, line)| Waiver { kind: Some(Kind::Uninitialised), file: FILE.into(), line };
    stores.map(waiver).collect()
}

/// What a copy does with unwritten bytes is told once they reach the host.
pub fn is_of_unwritten_copy(note: &Note) -> bool {
    let is_waived = note.waived.as_ref().is_some_and(|it| it.kind == Kind::Uninitialised);
    (is_waived || note.class == Some(NoteClass::PaddingStored))
        && note.places.iter().any(|place| place.location.file == FILE)
}

impl Transfer {
    pub fn launch(self, module: &Arc<Module>, to: u64, bytes: u64) -> Result<Launch, InputError> {
        let (call, source, alignment) = match self {
            Transfer::Copy { from } => ("cudaMemcpy", from, from | to | bytes),
            Transfer::Fill { value } => ("cudaMemset", u64::from_le_bytes([value; 8]), to | bytes),
            Transfer::Free => ("cudaFreeAsync", 0, to | bytes),
        };
        let mut widths = WIDTHS.iter().map(|&(width, ..)| width);
        let width = widths.find(|&width| alignment.is_multiple_of(width)).unwrap_or(1);
        let kernel = find_kernel(&module.program, &format!("{call}_{width}"))?;
        let ctas = (bytes / width).div_ceil(BLOCK.into()) as u32;
        let arguments = [to, source, bytes].map(u64::to_le_bytes).concat();
        let title = Title::Other(format!("`{call}`"));
        Ok(Launch {
            arguments,
            title,
            is_copy: matches!(self, Transfer::Copy { .. }),
            ..Launch::new(module.clone(), kernel, [ctas, 1, 1], [BLOCK, 1, 1])
        })
    }
}
