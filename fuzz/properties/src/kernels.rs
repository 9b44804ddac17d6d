//! Random kernels of whole warps, most of them a barrier or two away from correct.

use std::fmt::Write;

use arbitrary::{Result, Unstructured};

const CELLS: usize = 128;
/// Enough for the fast pass to run some from the script of another.
const MOST_CTAS: usize = 32;

/// A scenario in which CTAs exchange values through shared and global memory.
pub fn kernel(bytes: &mut Unstructured) -> Result<String> {
    let target = bytes.choose(&["sm_90", "sm_90", "sm_90", "gfx942"])?;
    let (grid, block) = (
        if bytes.ratio(1, 16)? { MOST_CTAS } else { bytes.int_in_range(1..=2)? },
        *bytes.choose(&[64, 32, 96, 40, 128])?,
    );
    let mut body = String::new();
    if bytes.ratio(7, 8)? {
        body +=
            "    for i in 0..4 { if tid < 32 { s[32 * i + tid] = tid + i } }\n    barrier cta\n";
    }
    for _ in 0..bytes.int_in_range(1..=6)? {
        statement(bytes, &mut body, 1)?;
    }
    let strict = if bytes.ratio(1, 8)? { "strict\n" } else { "" };
    let fresh = if bytes.ratio(1, 6)? { "uninitialised" } else { "iota" };
    Ok(format!(
        "target {target}\n{strict}global input: u32[{CELLS}] = iota\nglobal g: u32[{MOST_CTAS}][{CELLS}] = {fresh}\nglobal out: u32[{MOST_CTAS}][{CELLS}]\n\n\
         kernel generated grid {grid} block {block} {{\n    shared s: u32[{CELLS}]\n    let v = u32(tid)\n{body}    out[cta][tid] = v\n}}\n"
    ))
}

fn index(bytes: &mut Unstructured) -> Result<&'static str> {
    const OWN: [&str; 4] = ["tid", "tid", "tid", "tid ^ 1"];
    const ANY: [&str; 9] = [
        "tid ^ 32",
        "(tid + 1) % 128",
        "tid / 2",
        "warp",
        "0",
        "lane",
        "127 - tid",
        "v % 128",
        "tid + 1",
    ];
    let choices = if bytes.ratio(3, 5)? { &OWN[..] } else { &ANY };
    bytes.choose(choices).copied()
}

fn place(bytes: &mut Unstructured) -> Result<String> {
    let array = *bytes.choose(&["s", "s", "s", "g[cta]", "g[cta]", "g[0]"])?;
    let index = index(bytes)?;
    Ok(match bytes.int_in_range(0..=9)? {
        0 => format!("view({array}, u8)[{index}]"),
        1 => format!("view({array}, u16)[{index}]"),
        2 => format!("view({array}, u64)[({index}) / 2]"),
        _ => format!("{array}[{index}]"),
    })
}

fn statement(bytes: &mut Unstructured, body: &mut String, depth: usize) -> Result<()> {
    let indent = "    ".repeat(depth);
    let text = match bytes.int_in_range(0..=if depth < 3 { 13 } else { 10 })? {
        0..=2 => format!("v += u32({})", place(bytes)?),
        3..=5 => format!("{} = {}", place(bytes)?, bytes.choose(&["v", "v", "7", "warp"])?),
        6 => format!(
            "atomic_{}({}[{}], v, {})",
            bytes.choose(&["add", "add", "max", "xchg"])?,
            bytes.choose(&["s", "g[0]"])?,
            index(bytes)?,
            bytes.choose(&["device", "device", "cta"])?
        ),
        7 => format!("let unused{} = {}", body.len(), place(bytes)?),
        8 => format!(
            "v = {}",
            bytes.choose(&[
                "shuffle_xor(v, 1)",
                "v + load(input[tid], nc)",
                "v + load(g[cta][tid], nc)",
                "v * 3 + 1"
            ])?
        ),
        9 => format!(
            "copy_async(s[{}], input[tid]); commit_group(){}",
            index(bytes)?,
            bytes.choose(&["; wait_group(0)", "; wait_group(0)", "; wait_group(1)"])?
        ),
        10 => {
            (*bytes.choose(&["barrier cta", "barrier warp", "if tid >= 48 { exit }"])?).to_owned()
        }
        _ => {
            let heads = [
                "if tid < 32",
                "if tid == 0",
                "if lane % 2 == 0",
                "if cta == 0",
                "if cta == 20",
                "if v % 3 == 0",
                "for _ in 0..2",
            ];
            let head = bytes.choose(&heads)?.replace('_', &format!("i{depth}"));
            let mut inner = String::new();
            for _ in 0..bytes.int_in_range(1..=2)? {
                statement(bytes, &mut inner, depth + 1)?;
            }
            format!("{head} {{\n{inner}{indent}}}")
        }
    };
    let after = match depth {
        1 => *bytes.choose(&[
            "barrier cta",
            "barrier cta",
            "barrier cta",
            "barrier warp",
            "barrier none",
        ])?,
        _ => *bytes.choose(&[
            "barrier none",
            "barrier none",
            "barrier none",
            "barrier none",
            "barrier warp",
            "barrier cta",
        ])?,
    };
    let _ = writeln!(body, "{indent}{text}\n{indent}{after}");
    Ok(())
}
