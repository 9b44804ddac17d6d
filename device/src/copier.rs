//! A kernel that stands for a transfer, where that may race with a real kernel.

use std::sync::Arc;

use warpsift_ir::{Launch, Module, NoteClass, Target, Title};
use warpsift_readers::launch::find_kernel;
use warpsift_readers::{Input, ptx};
use warpsift_sim::{Kind, Note, Waiver};

use crate::Answer;

const FILE: &str = "transfers.ptx";
const BLOCK: u32 = 256;
/// What one thread moves: its bytes, its type and its registers.
const WIDTHS: [(u64, &str, &str); 3] =
    [(16, "v4.u32", "{%a, %b, %c, %d}"), (4, "u32", "%a"), (1, "u8", "%a")];

/// Where some bytes go, where they come from, and how many they are.
pub type Piece = [u64; 3];

/// Each CTA moves one piece of a list.
fn kernel((width, ty, words): (u64, &str, &str)) -> String {
    format!(
        "
.visible .entry transfer_{width}(.param .u64 pieces) {{
    .reg .u32 %a, %b, %c, %d;
    .reg .u64 %piece, %to, %from, %bytes, %at;
    .reg .pred %is_past;
    ld.param.u64 %piece, [pieces];
    mov.u32 %a, %ctaid.x; mad.wide.u32 %piece, %a, 24, %piece;
    ld.global.u64 %to, [%piece]; ld.global.u64 %from, [%piece+8]; ld.global.u64 %bytes, [%piece+16];
    mov.u32 %b, %tid.x; mul.wide.u32 %at, %b, {width};
    setp.ge.u64 %is_past, %at, %bytes;
    @%is_past ret;
    add.u64 %to, %to, %at; add.u64 %from, %from, %at;
    ld.global.{ty} {words}, [%from];  // it reads its source
    st.global.{ty} [%to], {words};  // it writes its destination
    ret;
}}
"
    )
}

/// The kernels' PTX, with no header.
pub fn kernels() -> String {
    WIDTHS.map(kernel).concat()
}

fn input() -> Input {
    Input::new(FILE, &format!(".version 7.0\n.target sm_70\n.address_size 64\n{}", kernels()))
}

pub fn module(target: &Target) -> Answer<Arc<Module>> {
    // No instruction of it depends on the width of a warp, so it suits any target.
    let target = Target { warp_width: ptx::WARP_WIDTH, ..target.clone() };
    Ok(Arc::new(Module { program: ptx::read(&input(), &target)?, addresses: Vec::new() }))
}

/// A copy may move bytes that nothing has written.
pub fn waivers() -> Vec<Waiver> {
    let text = input().text;
    let stores = text.lines().zip(1..).filter(|(line, _)| line.contains("st.global"));
    let waiver = |(_, line)| Waiver { kind: Some(Kind::Uninitialised), file: FILE.into(), line };
    stores.map(waiver).collect()
}

/// What a copy does with unwritten bytes is told once they reach the host.
pub fn is_of_unwritten_bytes(note: &Note) -> bool {
    let is_waived = note.waived.as_ref().is_some_and(|it| it.kind == Kind::Uninitialised);
    (is_waived || note.class == Some(NoteClass::PaddingStored))
        && note.places.iter().any(|place| place.location.file == FILE)
}

/// The launch that moves some pieces, and the bytes of its list, which must lie at `list`.
pub fn launch(
    module: &Arc<Module>,
    name: &str,
    pieces: &[Piece],
    list: u64,
) -> Answer<(Launch, Vec<u8>)> {
    let alignment = pieces.as_flattened().iter().fold(0, |all, number| all | number);
    let mut widths = WIDTHS.iter().map(|&(width, ..)| width);
    let width = widths.find(|&width| alignment.is_multiple_of(width)).unwrap_or(1);
    let most = width * u64::from(BLOCK);
    let split = |&[to, from, bytes]: &Piece| {
        (0..bytes).step_by(most as usize).map(move |at| [to + at, from + at, most.min(bytes - at)])
    };
    let mut pieces = Vec::from_iter(pieces.iter().flat_map(split));
    pieces.resize(pieces.len().max(1), [0; 3]);
    let kernel = find_kernel(&module.program, &format!("transfer_{width}"))?;
    let launch = Launch {
        arguments: list.to_le_bytes().into(),
        title: Title::Other(name.to_owned()),
        is_copy: true,
        ..Launch::new(module.clone(), kernel, [pieces.len() as u32, 1, 1], [BLOCK, 1, 1])
    };
    Ok((launch, pieces.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect()))
}
