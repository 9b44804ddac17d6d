//! What the assembler refuses: qualifiers that do not go together, and what is too new for the
//! file's `.target`.

use smallvec::SmallVec;
use warpsift_ir::InputError;
use warpsift_models::targets::capability;

use super::syntax::{Instruction, Outline, error_at};
use crate::Input;

/// Qualifiers are written without their dots. `a|b` is either of two, and `a>b` is one before another.
#[derive(Clone, Copy)]
enum Demand {
    Lacks(&'static str),
    Has(&'static str),
    Since(u32),
    /// The first target that has lost it.
    Until(u32),
    /// From ISA 6.4 on.
    Before(u32),
    /// A target with a letter, such as this one.
    Specific(&'static str),
    /// One of these targets.
    Among(&'static [&'static str]),
}

use Demand::*;

/// What an instruction must have for the demand to hold: all of these, but none that `!` is before.
type Rule = (&'static str, Demand);

/// Of the ISA whose rules these are. A later one may allow more combinations.
const VERSION: f32 = 9.0;
/// The targets of that ISA since Blackwell. A later one may have what only some of these do.
const KNOWN: [u32; 6] = [100, 101, 103, 110, 120, 121];
const ROUNDED: Demand = Has("rn|rz|rm|rp");
const VECTORS: &str = "v2|v4|v8";
const OF_FLOATS: &[Rule] = &[
    ("bf16|bf16x2|f64 !f32", Lacks("ftz|sat")),
    ("f16|f16x2 !f32", Lacks("rz|rm|rp")),
    ("f32x2", Lacks("sat|relu")),
    ("f32x2", Since(100)),
    ("f32 f16|bf16", Since(100)),
    ("oob", Since(90)),
    ("bf16|bf16x2", Since(80)),
];

const RULES: &[(&[&str], &[Rule])] = &[
    (&["add", "sub", "mul", "fma", "mad", "abs", "neg", "min", "max", "div", "sqrt"], OF_FLOATS),
    (
        &["add", "sub", "mul"],
        &[
            ("", Lacks("relu")),
            ("bf16|bf16x2 !f32", Lacks("rz|rm|rp")),
            ("bf16|bf16x2|u16x2|s16x2", Since(90)),
        ],
    ),
    (&["sub"], &[("", Lacks("u16x2|s16x2"))]),
    (&["fma"], &[("", ROUNDED), ("f32|f64", Lacks("relu")), ("relu", Since(80))]),
    (
        &["mad"],
        &[
            ("", Lacks("relu|f16|f16x2|bf16|bf16x2|f32x2")),
            ("f32|f64", ROUNDED),
            ("cc", Lacks("u16|s16")),
        ],
    ),
    (&["div", "sqrt"], &[("f64", Lacks("approx|full"))]),
    (&["rcp"], &[("approx f64", Has("ftz"))]),
    (
        &["ex2"],
        &[
            ("f16|f16x2", Lacks("ftz")),
            ("bf16|bf16x2", Has("ftz")),
            ("f16|f16x2", Since(75)),
            ("bf16|bf16x2", Since(90)),
        ],
    ),
    (&["tanh"], &[("", Lacks("ftz")), ("bf16|bf16x2", Since(90)), ("", Since(75))]),
    (
        &["min", "max"],
        &[
            ("f64", Lacks("NaN")),
            ("abs !f32", Has("xorsign")),
            ("abs !xorsign", Since(100)),
            ("relu|u16x2|s16x2", Since(90)),
            ("xorsign", Since(86)),
            ("f16|f16x2|NaN", Since(80)),
        ],
    ),
    (
        &["set", "setp"],
        &[("ftz", Has("f16|f16x2|f32")), ("b16|b32|b64", Has("eq|ne")), ("bf16|bf16x2", Since(90))],
    ),
    (
        &["cvt"],
        &[
            ("f16|bf16|f32|f64>u8|s8|u16|s16|u32|s32|u64|s64", ROUNDED),
            ("f16|bf16|f16x2|bf16x2|e4m3x2|e5m2x2>f32 !rs", ROUNDED),
            ("f16|bf16|f32>f64", ROUNDED),
            ("f32|f64>f16", Lacks("rn|rz|rm|rp")),
            ("f64>f32|f64", Lacks("rn|rz|rm|rp")),
            ("f32>f32", Lacks("rn|rz|rm|rp")),
            ("f16>f16", Lacks("rn|rz|rm|rp")),
            ("bf16>bf16", Lacks("rn|rz|rm|rp")),
            ("tf32", Has("rn|rz|rna")),
            ("tf32", Has("tf32>f32")),
            ("e4m3x2|e5m2x2", Has("rn")),
            ("e4m3x2|e5m2x2", Has("f32|f16x2")),
            ("e4m3x2|e5m2x2>f32|f16x2", Has("satfinite")),
            ("f16x2|bf16x2>e4m3x2|e5m2x2", Lacks("satfinite")),
            ("f16x2|bf16x2", Has("f32|e4m3x2|e5m2x2|e2m1x2|e2m3x2|e3m2x2|ue8m0x2")),
            ("e2m1x2|e2m3x2|e3m2x2", Has("rn")),
            ("e2m1x2|e2m3x2|e3m2x2", Has("f32|f16x2|bf16x2")),
            ("e2m1x2|e2m3x2|e3m2x2>f32|f16x2|bf16x2", Has("satfinite")),
            ("e2m1x2|e2m3x2|e3m2x2|ue8m0x2|rs", Since(100)),
            ("e2m1x2|e2m3x2|e3m2x2|ue8m0x2|rs", Specific("sm_100a")),
            ("rs", Among(&["sm_100a", "sm_103a"])),
            (
                "relu|satfinite !e4m3x2|e5m2x2|e2m1x2|e2m3x2|e3m2x2|ue8m0x2",
                Has("f16|bf16|f16x2|bf16x2|tf32>f32"),
            ),
            ("relu|satfinite|f16x2|bf16x2 !ue8m0x2", Lacks("rm|rp|ftz|sat")),
            ("rna", Lacks("relu")),
            ("bf16|tf32", Lacks("sat|u8|s8")),
            ("ftz", Has("f32")),
            ("tf32", Lacks("ftz")),
            ("tf32 satfinite !rna", Since(100)),
            ("tf32 !rna", Since(90)),
            ("bf16 !f32", Since(90)),
            ("e4m3x2|e5m2x2", Since(89)),
            ("bf16|f16x2|bf16x2|tf32|relu", Since(80)),
        ],
    ),
    (
        &["ld", "ldu", "st", "atom", "red", "fence", "barrier", "mbarrier", "isspacep", "cvta"],
        &[("cluster|shared::cluster", Since(90)), ("L2::cache_hint", Since(80))],
    ),
    (
        &["ld", "st", "atom", "red"],
        &[("L2::cache_hint|L2::64B|L2::128B|L2::256B", Lacks(NOT_GLOBAL))],
    ),
    (
        &["ld", "st"],
        &[
            (L1_HINTS, Lacks(NOT_GLOBAL)),
            (L1_HINTS, Lacks("volatile|mmio|ca|cg|cs|lu|cv|wb|wt")),
            ("L2::cache_hint", Lacks("volatile|mmio")),
            ("L2::evict_normal|L2::evict_first|L2::evict_last", Has("v4|v8")),
            ("volatile|relaxed|acquire|release", Lacks("local|const|param")),
            ("mmio", Has("relaxed")),
            ("mmio", Lacks(NOT_GLOBAL)),
            ("mmio", Lacks("L2::64B|L2::128B|L2::256B")),
            ("mmio", Has("sys")),
            ("nc", Lacks("lu|cv")),
            ("b128", Lacks(VECTORS)),
            ("v8 b32|u32|s32|f32", Since(100)),
            ("v4 b64|u64|s64|f64", Since(100)),
            ("L2::256B", Since(80)),
            ("L2::64B|L2::128B", Since(75)),
        ],
    ),
    (&["st", "atom", "red", "ldu"], &[("", Lacks("L2::64B|L2::128B|L2::256B"))]),
    (
        &["st"],
        &[("async", Lacks("v8")), ("async b64|u64|s64|f64", Lacks("v4")), ("async", Since(90))],
    ),
    (&["ldu"], &[("", Lacks(NOT_GLOBAL)), ("", Lacks("volatile|relaxed|acquire|ca|cg|cs|lu|cv"))]),
    (&["atom", "red", "ldu", "cp"], &[("", Lacks(L1_HINTS))]),
    (&["atom", "red", "redux", "cp"], &[("and|or|xor", Lacks("u32|s32|u64|s64"))]),
    (&["atom", "red", "cp"], &[("add !async", Lacks("s64")), ("noftz", Has(HALVES))]),
    (
        &["atom", "red"],
        &[
            (HALVES, Has("noftz")),
            ("min|max f16|f16x2|bf16|bf16x2", Has(VECTORS)),
            (VECTORS, Has("f32|f16|f16x2|bf16|bf16x2")),
            (VECTORS, Lacks(NOT_GLOBAL)),
            ("v8", Has("f16|bf16")),
            ("exch", Lacks("b16")),
            ("cas", Lacks("L2::cache_hint")),
            ("async add|min|max", Lacks("b32|b64")),
            ("async !add", Lacks("b64|u64|s64")),
            ("async inc|dec", Has("u32")),
            ("v2|v4|v8|bf16|bf16x2|b128|async", Since(90)),
        ],
    ),
    (&["redux"], &[("add|min|max", Lacks("b32")), ("f32", Has("min|max"))]),
    (&["redux"], &[("f32", Since(100)), ("f32", Specific("sm_100a")), ("f32", Until(110))]),
    (&["shfl", "vote"], &[("!sync", Before(70))]),
    (
        &["fence"],
        &[
            ("mbarrier_init|sync_restrict::shared::cta", Has("release")),
            ("sync_restrict::shared::cluster", Has("acquire")),
            (
                "mbarrier_init|sync_restrict::shared::cta|sync_restrict::shared::cluster",
                Has("cluster"),
            ),
            ("async::generic", Has("sync_restrict::shared::cta|sync_restrict::shared::cluster")),
            ("async|tensormap::generic", Since(90)),
        ],
    ),
    (
        &["mbarrier"],
        &[
            ("init|inval|test_wait|try_wait|noComplete", Lacks("shared::cluster")),
            ("init|inval", Lacks("relaxed|cta|cluster")),
            ("noComplete", Lacks("relaxed|cluster")),
            ("cta|cluster", Has("relaxed|acquire|release")),
            ("relaxed|acquire|release", Has("cta|cluster")),
            ("expect_tx|complete_tx|try_wait|relaxed", Since(90)),
        ],
    ),
    (
        &["cp"],
        &[
            ("bulk", Lacks("L2::64B|L2::128B|L2::256B")),
            ("multicast::cluster", Has("shared::cluster>global")),
            ("bulk !global !commit_group|wait_group", Has("shared::cluster")),
            ("L2::cache_hint", Has("global")),
            ("reduce !bulk_group", Lacks("global|f16|bf16|f32|f64|b64")),
            ("reduce !bulk_group min|max", Lacks("u64|s64")),
            ("reduce", Lacks("f16x2|bf16x2")),
            ("add", Lacks("s64")),
            ("add f16|bf16", Has("noftz")),
            ("min|max", Lacks("noftz")),
            ("bulk", Since(90)),
        ],
    ),
    (&["applypriority"], &[("", Lacks(NOT_GLOBAL))]),
    (
        &["prefetch"],
        &[
            ("", Lacks("shared|shared::cta|shared::cluster")),
            ("tensormap", Lacks("global|local")),
            ("L2::evict_last|L2::evict_normal", Lacks("local")),
            ("tensormap", Since(90)),
            ("L2::evict_last|L2::evict_normal", Since(80)),
        ],
    ),
    (
        &["mma"],
        &[
            ("", Lacks("f16>f16>f16>f32")),
            ("!m8n8k4", Lacks("f32>f16>f16>f16")),
            ("e4m3|e5m2 f16", Lacks("f32")),
            ("f64 !m8n8k4", Since(90)),
            ("m16n8k16|m16n8k32|m16n8k64|m16n8k128|m16n8k256", Since(80)),
            ("m16n8k8", Since(75)),
        ],
    ),
    (&["wmma"], &[("s8", Lacks("u8")), ("s4", Lacks("u4"))]),
    (
        &["mma", "wmma"],
        &[
            ("e4m3|e5m2", Since(89)),
            ("bf16|tf32|f64|and", Since(80)),
            ("s4|u4|b1|m8n8k16", Since(75)),
            ("s8|u8", Since(72)),
        ],
    ),
    (&["ldmatrix", "movmatrix"], &[("", Since(75))]),
    (&["cp", "mbarrier", "redux", "createpolicy", "applypriority"], &[("", Since(80))]),
    (
        &["elect", "griddepcontrol", "mapa", "getctarank", "stmatrix", "tensormap"],
        &[("", Since(90))],
    ),
    (&["wgmma", "setmaxnreg"], &[("", Specific("sm_90a"))]),
    (&["wgmma"], &[("", Until(100))]),
    (
        &["tcgen05"],
        &[
            ("", Since(100)),
            ("", Specific("sm_100a")),
            ("", Until(120)),
            ("kind::i8", Among(&["sm_100a", "sm_101a", "sm_110a"])),
            ("ld red", Since(101)),
            ("shift|scale_vec::1X|scale_vec::2X|scale_vec::4X", NO_FAMILY),
            ("sp kind::mxf4|kind::mxf4nvf4", NO_FAMILY),
        ],
    ),
    (
        &["clusterlaunchcontrol"],
        &[("", Since(100)), ("multicast::cluster::all", Specific("sm_100a"))],
    ),
    (&["st"], &[("bulk", Since(100))]),
    (&["ldmatrix", "stmatrix"], &[("b8|b8x16", Since(100)), ("b8|b8x16", Specific("sm_100a"))]),
    (
        &["cp"],
        &[
            ("tile::gather4|tile::scatter4|cta_group::1|cta_group::2", Since(100)),
            ("tile::scatter4|cta_group::1|cta_group::2", Specific("sm_100a")),
            ("tile::scatter4|cta_group::1|cta_group::2", Until(120)),
            ("tile::gather4 shared::cluster", Specific("sm_100a")),
            ("tile::gather4 shared::cluster", Until(120)),
        ],
    ),
    (
        &["mma"],
        &[
            ("kind::f8f6f4", Since(100)),
            ("block_scale|e2m1|e2m3|e3m2", Since(120)),
            ("kind::f8f6f4|block_scale", Specific("sm_120a")),
        ],
    ),
    (&["multimem"], &[("", Since(90)), ("red", Lacks("weak"))]),
    (&["discard"], &[("", Since(80))]),
    (&["tensormap"], &[("replace", Specific("sm_90a"))]),
];

const NO_FAMILY: Demand = Among(&["sm_100a", "sm_101a", "sm_103a", "sm_110a"]);
const HALVES: &str = "f16|f16x2|bf16|bf16x2";
const NOT_GLOBAL: &str = "shared|shared::cta|shared::cluster|local|const|param";
const L1_HINTS: &str =
    "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate";

/// The qualifier that fits the last part of a pattern.
fn find<'a>(qualifiers: &[&'a str], pattern: &str) -> Option<&'a str> {
    let mut left = qualifiers.iter().copied();
    let mut next = |names: &str| left.find(|&own| names.split('|').any(|name| name == own));
    pattern.split('>').try_fold("", |_, names| next(names))
}

pub fn check(
    input: &Input,
    outline: &Outline,
    instruction: &Instruction,
) -> Result<(), InputError> {
    let Outline { target, version, .. } = *outline;
    let (mnemonic, qualifiers) =
        (instruction.mnemonic, SmallVec::<[_; 12]>::from_iter(instruction.qualifiers()));
    let holds = |condition: &str| match condition.strip_prefix('!') {
        Some(pattern) => find(&qualifiers, pattern).is_none(),
        None => find(&qualifiers, condition).is_some(),
    };
    let too_new = |needed: String| {
        let message = format!("`{mnemonic}` needs {needed}, and the file's `.target` is {target}");
        Err(error_at(input, mnemonic, message))
    };
    let rules = RULES.iter().filter(|(opcodes, _)| opcodes.contains(&instruction.opcode));
    for &(conditions, demand) in rules.flat_map(|(_, rules)| *rules) {
        match demand {
            Lacks(_) | Has(_) if version > VERSION => {}
            Among(_) if version > VERSION && !KNOWN.contains(&capability(target).unwrap_or(0)) => {}
            _ if !conditions.split_ascii_whitespace().all(holds) => {}
            Lacks(pattern) if let Some(name) = find(&qualifiers, pattern) => {
                return Err(error_at(
                    input,
                    name,
                    format!("`.{name}` is not allowed in `{mnemonic}`"),
                ));
            }
            Has(pattern) if !holds(pattern) => {
                let names = pattern.replace('|', "` or `.").replace('>', "`, and then `.");
                return Err(error_at(input, mnemonic, format!("`{mnemonic}` needs `.{names}`")));
            }
            Since(least) if capability(target).is_some_and(|own| own < least) => {
                return too_new(format!("sm_{least} or later"));
            }
            Until(limit) if capability(target).is_some_and(|own| own >= limit) => {
                return too_new(format!("a target before sm_{limit}"));
            }
            Before(limit)
                if version >= 6.4 && capability(target).is_some_and(|own| own >= limit) =>
            {
                return too_new(format!("a target before sm_{limit}"));
            }
            Specific(name) if !target.ends_with(['a', 'f']) => return too_new(name.into()),
            Among(names) if !names.contains(&target) => return too_new(names.join(" or ")),
            _ => {}
        }
    }
    Ok(())
}
