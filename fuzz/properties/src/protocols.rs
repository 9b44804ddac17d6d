//! Random protocols of two or three threads, small enough to search by brute force.

use std::fmt::Write;

use arbitrary::{Result, Unstructured};

/// Steps that other threads can see, over all threads.
const MOST_STEPS: usize = 6;

/// A scenario whose threads are CTAs, warps of one CTA, or lanes of one warp. Each records what it
/// reads in its own cell of `out`.
pub fn protocol(bytes: &mut Unstructured) -> Result<String> {
    let threads: usize = bytes.int_in_range(2..=3)?;
    let (shape, me, is_one_cta) = match bytes.int_in_range(0..=2)? {
        0 => (format!("grid {threads} cooperative"), "cta", false),
        1 => (format!("block {}", 32 * threads), "(lane == 0 ? warp : 9)", true),
        _ => (format!("block {threads}"), "tid", true),
    };
    let mut body = String::new();
    if is_one_cta {
        let count = bytes.int_in_range(1..=2)?;
        let _ = writeln!(
            body,
            "    shared m: mbarrier\n    if tid == 0 {{ mbarrier_init(m, {count}) }}\n    barrier cta"
        );
    }
    let rounds = if is_one_cta && bytes.ratio(1, 3)? { 2 } else { 1 };
    for round in 0..rounds {
        for thread in 0..threads {
            let _ = writeln!(body, "    if me == {thread} {{");
            for _ in 0..bytes.int_in_range(1..=MOST_STEPS / threads / rounds)? {
                let _ = writeln!(body, "        {}", step(bytes, thread, is_one_cta)?);
            }
            body += "    }\n";
        }
        body += if round + 1 < rounds { "    barrier cta\n" } else { "" };
    }
    Ok(format!(
        "global x: u32[2]\nglobal out: u32[{threads}]\n\nkernel generated {shape} {{\n    let me = {me}\n    let v: u32 = 0\n{body}    \
         if me < {threads} {{ out[me] = v }}\n}}\n"
    ))
}

fn step(bytes: &mut Unstructured, thread: usize, is_one_cta: bool) -> Result<String> {
    let (place, value) = (format!("x[{}]", bytes.int_in_range(0..=1)?), thread + 1);
    let scope = bytes.choose(&["device", "device", "device", "cta"])?;
    Ok(match bytes.int_in_range(0..=if is_one_cta { 11 } else { 9 })? {
        0 | 1 => format!(
            "v = 4 * v + load({place}, {}, {scope})",
            bytes.choose(&["relaxed", "acquire", "plain"])?
        ),
        2..=4 => format!(
            "store({place}, {value}, {}, {scope})",
            bytes.choose(&["relaxed", "release", "plain"])?
        ),
        5 => format!(
            "v = 4 * v + atomic_{}({place}, {value}, {}, {scope})",
            bytes.choose(&["add", "xchg"])?,
            bytes.choose(&["relaxed", "acq_rel"])?
        ),
        6 => format!("atomic_{}({place}, {value}, {scope})", bytes.choose(&["add", "max"])?),
        7 => format!("v = 4 * v + atomic_cas({place}, 0, {value}, {scope})"),
        8 => format!("fence {} {scope}", bytes.choose(&["seq_cst", "acq_rel"])?),
        9 => format!(
            "spin until load({place}, {}, {scope}) {}",
            bytes.choose(&["relaxed", "acquire"])?,
            bytes.choose(&["!= 0", "== 1"])?
        ),
        10 => "arrive(m)".to_owned(),
        _ => format!("wait(m, {})", bytes.choose(&[0, 0, 1])?),
    })
}
