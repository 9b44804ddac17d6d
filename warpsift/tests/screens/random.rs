//! Seeded programs whose accesses are mostly ordered, in the many ways that a screen tells apart.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::report_of;

const PROGRAMS: u64 = 200;

/// In a template, `«a|b»` stands for one of the alternatives. Repeats make one likelier.
const PROGRAM: &str = "target sm_90
    global g: u32[4][4100]
    global out: u32[4][96]
    kernel k grid 4 cluster «1|1|2» block «64|64|48|96» {
        shared s: u32[1024]
        for i in 0..«22|22|22|2» { if tid + threads * i < 1024 { s[tid + threads * i] = 5 } }
        barrier cluster
        let x = u32(tid + cta)
        for round in 0..«1|2» { BODY }
        out[cta][tid] = x
        barrier cluster
    }";
const ARRAY: &str = "«s|s|s|s|s|s|g[cta]|g[cta]|g[cta]|g[0]|s@(cluster_size - 1)»";
const INDEX: &str =
    "«tid|tid|tid|tid|tid|tid + 100|tid ^ 1|tid ^ 16|95 - tid|tid / 2|warp|i32(x % 64)»";
const ACCESS: &str = "«x += ARRAY[INDEX]|x += ARRAY[INDEX]|ARRAY[INDEX] = x|ARRAY[INDEX] = x\
    |view(ARRAY, u8)[4 * (INDEX) + 1] = u8(x)|x += u32(view(ARRAY, u16)[2 * (INDEX)])\
    |view(ARRAY, u64)[INDEX] = 1|x += u32(view(ARRAY, u128)[INDEX])|view(ARRAY, u128)[INDEX] = 3\
    |atomic_add(ARRAY[INDEX], x)|atomic_max(ARRAY[INDEX], x)|x += atomic_add(ARRAY[INDEX], 1)\
    |atomic_add(view(ARRAY, f32)[INDEX], 1.0)|atomic_add(ARRAY[INDEX], 1, cta)»";
const GUARDED: &str =
    "if «true|true|true|tid < 16|tid == 1|x % 3 == 0|warp == 1|cta == 2» { ACCESS }";
const STATEMENT: &str = "«GUARDED|GUARDED|GUARDED|GUARDED|GUARDED|GUARDED|barrier cta|barrier cta\
    |barrier cluster|barrier warp|barrier warp|barrier warp mask=(lane < 16 ? 0xffff : 0xffff0000)\
    |if tid == 0 { fence device }»";

fn choose(template: &str, random: &mut ChaCha8Rng) -> String {
    let Some((before, rest)) = template.split_once('«') else { return template.into() };
    let (choices, after) = rest.split_once('»').unwrap();
    let choices = Vec::from_iter(choices.split('|'));
    let chosen = choices[random.next_u32() as usize % choices.len()];
    format!("{before}{chosen}{}", choose(after, random))
}

fn program(seed: u64) -> String {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let body = "STATEMENT\n".repeat(2 + seed as usize % 5);
    let rules = [
        ("STATEMENT", STATEMENT),
        ("GUARDED", GUARDED),
        ("ACCESS", ACCESS),
        ("ARRAY", ARRAY),
        ("INDEX", INDEX),
    ];
    let start = choose(&PROGRAM.replace("BODY", &body), random);
    rules.iter().fold(start, |text, (name, rule)| choose(&text.replace(name, rule), random))
}

#[test]
fn screens_change_no_report() {
    let count = std::env::var("WARPSIFT_CASES").map_or(PROGRAMS, |count| count.parse().unwrap());
    let is_clean = |&seed: &u64| report_of(&program(seed), 3, seed % 8 == 0).findings.is_empty();
    let clean = (0..count).filter(is_clean).count() as u64;
    assert!((count / 5..count * 4 / 5).contains(&clean), "{clean} clean programs test too little");
}
