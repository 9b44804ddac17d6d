//! Random programs that synchronise: correct ones, and those that a small mutation has disturbed.
//!
//! The CTAs of a grid work in teams, each of them a cluster or just some neighbours. A kernel is a
//! few [chains of handovers](super::handovers) and well-known patterns, one after another.

use std::fmt::Write;

use arbitrary::{Result, Unstructured};

use super::handovers::chain;
use super::shape::Shape;
use super::template::{CORRECT, mutate, vary};

/// A grid of this many clusters is large, so that the precise pass gets only some of them.
const MANY_TEAMS: usize = 64;

/// What a pattern needs of a [`Shape`], and its text.
type Pattern = (fn(&Shape) -> bool, &'static str);

const PATTERNS: &[Pattern] = &[
    (|_| true, include_str!("patterns/counters.txt")),
    (|_| true, include_str!("patterns/early_exit.txt")),
    (|_| true, include_str!("patterns/last_block.txt")),
    (|_| true, include_str!("patterns/lock.txt")),
    (|_| true, include_str!("patterns/look_back.txt")),
    (|_| true, include_str!("patterns/tiles.txt")),
    (|it| it.is_nvidia, include_str!("patterns/bulk_pipeline.txt")),
    (|it| it.is_nvidia, include_str!("patterns/copy_pipeline.txt")),
    (|it| it.is_nvidia, include_str!("patterns/mbarrier_life.txt")),
    (|it| it.is_nvidia, include_str!("patterns/named_barriers.txt")),
    (|it| it.is_nvidia && it.warps > 4, include_str!("patterns/products.txt")),
    (|it| it.has_tensor_memory, include_str!("patterns/tensor_columns.txt")),
    (|it| it.has_tensor_memory && it.warps > 2, include_str!("patterns/tensor_pipeline.txt")),
    (|it| it.has_tensor_memory && it.warps > 4, include_str!("patterns/tensor_stores.txt")),
    (|it| it.has_tensor_memory && it.cluster > 1, include_str!("patterns/tensor_pair.txt")),
    (|it| it.cluster > 1, include_str!("patterns/exchange.txt")),
    (|it| it.cluster > 1, include_str!("patterns/multicast.txt")),
];

/// A barrier for a team that is no cluster.
const MEET: &str = "
fn meet(count) {
    barrier cta
    if tid == 0 {
        let goal = (atomic_add(*count, 1, release) / TEAM + 1) * TEAM
        spin until load(*count, acquire) >= goal
    }
    barrier cta
}
";

pub fn program(bytes: &mut Unstructured) -> Result<String> {
    let is_nvidia = bytes.ratio(7, 8)?;
    let team = *bytes.choose(&[1, 1, 2, 2, 2, 4])?;
    let cluster = if is_nvidia && bytes.ratio(2, 3)? { team } else { 1 };
    let warps = *bytes.choose(if is_nvidia { &[2, 3, 4, 5, 5][..] } else { &[2, 3] })?;
    let has_tensor_memory = is_nvidia && bytes.ratio(1, 2)?;
    let shape = &Shape { is_nvidia, has_tensor_memory, warps, team, cluster };
    let teams = if bytes.ratio(1, 16)? { MANY_TEAMS } else { bytes.int_in_range(1..=2)? };
    let mutations = *bytes.choose(&[0, 0, 1, 1, 1, 2])?;
    let in_one_team = format!("team == {}", bytes.choose_index(teams)?);
    let condition = Some(&*in_one_team).filter(|_| teams == MANY_TEAMS);
    let mut text = format!(
        "target {}\n$(|||||||||strict)\nconst TEAM = {team}\nconst TEAMS = {teams}\nconst CTAS = TEAM * TEAMS\n\
         global input: u32[8][64] = iota\nglobal g: u32[TEAMS][512] = ?(iota|uninitialised)\n",
        if has_tensor_memory {
            "sm_100"
        } else if is_nvidia {
            "sm_90"
        } else {
            "gfx942"
        },
    );
    text += if team > cluster { MEET } else { "" };
    let is_correct = &mut (mutations == 0);
    for launch in 0..*bytes.choose(&[1, 1, 1, 1, 2, 2, 3])? {
        text += &kernel(shape, launch, is_correct, bytes)?;
    }
    // In lockstep, a lane that spins on a lock starves the one that holds it.
    let text = text.replace("CONTENDERS", if is_nvidia { "2" } else { "1" });
    let scope = match (team, cluster) {
        (1, _) => "$(cta|device)",
        (_, 1) => "$(device|device|system)",
        _ => "$(cluster|cluster|device)",
    };
    let text = text.replace("SCOPE", scope);
    let text = mutate(&vary(&text, bytes)?, mutations, condition, bytes)?;
    let is_correct = *is_correct && !text.contains("\nstrict");
    Ok(if is_correct { format!("{text}\n{CORRECT}") } else { text })
}

/// Lines that start with `global` or `shared` declare, and those with `init` are run by one thread
/// before all the rest. `is_correct` is cleared by each choice that may race with no mutation.
fn kernel(
    shape: &Shape,
    launch: usize,
    is_correct: &mut bool,
    bytes: &mut Unstructured,
) -> Result<String> {
    let [mut globals, mut variables, mut initial, mut body] = [const { String::new() }; 4];
    for part in 0..*bytes.choose(&[1, 1, 2])? {
        let patterns = Vec::from_iter(PATTERNS.iter().filter(|(fits, _)| fits(shape)));
        let is_chain: bool = bytes.arbitrary()?;
        *is_correct &= !is_chain;
        let text = match is_chain {
            true => chain(shape, bytes)?,
            false => bytes.choose(&patterns)?.1.to_owned(),
        };
        *is_correct &= !body.contains("{ exit }");
        // Only on NVIDIA's targets may a plain store follow the atomics that its thread has seen (P20).
        *is_correct &= shape.is_nvidia || !text.contains("tickets#[team] = 0");
        for line in text.replace('#', &format!("{launch}{part}")).lines() {
            let _ = match line.split_once(' ') {
                Some(("global", _)) => writeln!(globals, "{line}"),
                Some(("shared", _)) => writeln!(variables, "    {line}"),
                Some(("init", statement)) => writeln!(initial, "        {statement}"),
                _ => writeln!(body, "{line}"),
            };
        }
    }
    let (order, start) = match (launch, bytes.int_in_range(0..=3)?) {
        (0, _) => (String::new(), ""),
        (_, 0) => (format!("after k{}", launch - 1), ""),
        (_, 1) if shape.is_nvidia => (
            "dependent".to_owned(),
            "?(dependency_wait()|sleep()|dependency_wait() when warp == 0)",
        ),
        (_, 2) => {
            *is_correct = false;
            (format!("stream {launch}"), "")
        }
        _ => (format!("stream {launch} ?(after k{}|)", launch - 1), ""),
    };
    // The stream of the launch before may be another.
    *is_correct &= launch < 2 || order != "dependent";
    let publish = match shape.cluster {
        1 => "?(barrier cta|barrier warp)",
        _ => {
            "$(?(barrier cluster|barrier cta)|barrier cta; ?(fence mbarrier_init|fence none); barrier cluster arrive relaxed; barrier cluster wait)"
        }
    };
    let meet = match (shape.team, shape.cluster) {
        (1, _) => "barrier cta".to_owned(),
        (_, 1) => format!("meet(&met{launch}[team])"),
        _ => "barrier cluster".to_owned(),
    };
    let Shape { warps, cluster, .. } = shape;
    Ok(format!(
        "
{globals}global met{launch}: u32[TEAMS]
global out{launch}: u32[CTAS][192]
kernel k{launch} grid CTAS cluster {cluster} block {warps} * warp_width {order} {{
    shared s: u32[512]
{variables}    let team = cta / TEAM
    let member = cta % TEAM
    let v = u32(tid + cta)
    $(|launch_dependents())
    {start}
    for i in 0..?(8|0) {{ if tid < 64 {{ s[64 * i + tid] = v + i }} }}
    if tid == 0 {{
{initial}    }}
    {publish}
{body}    $(|||for i in 0..40 {{ v = 3 * v + 1 }})
    out{launch}[cta][tid] = v
}}
"
    )
    .replace("MEET", &meet))
}
