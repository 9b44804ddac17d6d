//! Whatever the fast pass proves, the precise pass finds clean, with no note and the same memory.
//!
//! The largest grid is one in which CTAs run from traces.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift_sim::{Coverage, Options, Verdict, first_doubt};

use crate::{case_of, contents};

const PROGRAMS: u64 = 1000;

struct Writer(ChaCha8Rng);

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.next_u32() as usize % choices.len()]
    }

    /// An element that is mostly the lane's own, and its type.
    fn place(&mut self) -> (String, &'static str) {
        let array = self.pick(&["s", "s", "s", "g[cta]", "g[cta]", "g[0]"]);
        let own = ["tid", "tid", "tid", "tid", "tid + 64"];
        let others = [
            "tid ^ 1",
            "tid ^ 16",
            "63 - tid",
            "tid / 2",
            "warp",
            "0",
            "i32(x % 64)",
            "(tid + 32 * round) % 64",
        ];
        let index = self.pick(&[&own[..], &own, &others].concat());
        let (ty, index) = match self.pick(&["u32", "u32", "u32", "u32", "u8", "u16", "u64"]) {
            "u8" => ("u8", format!("4 * ({index}) + {}", self.pick(&["0", "3", "4"]))),
            "u16" => ("u16", format!("2 * ({index}) + 1")),
            ty => (ty, index.to_owned()),
        };
        (format!("view({array}, {ty})[{index}]"), ty)
    }

    fn statement(&mut self) -> String {
        let (place, ty) = self.place();
        let value = format!("{ty}({})", self.pick(&["x", "x", "1", "warp", "cta", "y"]));
        let access = match self.0.next_u32() % 15 {
            0..3 => format!("x += u32({place})"),
            3..6 => format!("{place} = {value}"),
            6 => format!("atomic_{}({place}, {value})", self.pick(&["add", "add", "max", "xor"])),
            10 => format!("x = x * 3 + {}", self.pick(&["y", "u32(round)"])),
            11 => format!("y = y * 5 + {}", self.pick(&["1", "u32(lane)", "x"])),
            12 => return "y = shuffle_xor(y, 5)".into(),
            7 => return "x = shuffle_xor(x, 3)".into(),
            8 => return "barrier warp".into(),
            9 => return "barrier warp mask=(lane < 16 ? 0xffff : 0xffff0000)".into(),
            _ => return "barrier cta".into(),
        };
        let fixed = ["true", "true", "tid < 16", "tid == 1", "warp == 1", "y % 4 < 2"];
        let varying = ["x % 3 == 0", "cta == 2", "cta == 30", "cta < 20 || tid < 8"];
        format!("if {} {{ {access} }}", self.pick(&[&fixed[..], &varying].concat()))
    }

    fn program(&mut self) -> String {
        let count = 2 + self.0.next_u32() % 6;
        let body: Vec<String> = (0..count).map(|_| self.statement()).collect();
        format!(
            "global g: u32[32][256] = iota
            global out: u32[32][64]
            kernel k grid {} block {} {{
                shared s: u32[256]
                for i in 0..{} {{ s[(tid + threads * i) % 256] = 5 }}
                barrier cta
                let x = u32(tid + cta)
                let y = u32(tid)
                for round in 0..{} {{ {} }}
                out[cta][tid] = x ^ y
            }}",
            self.pick(&["1", "3", "32", "32"]),
            self.pick(&["64", "64", "32"]),
            self.pick(&["4", "4", "1"]),
            self.pick(&["1", "2"]),
            body.join("\n"),
        )
    }
}

#[test]
fn a_proof_is_never_contradicted_by_the_precise_pass() {
    let mut proofs = 0;
    for seed in 0..PROGRAMS {
        let source = Writer(ChaCha8Rng::seed_from_u64(seed)).program();
        let mut fast = case_of(&source);
        if first_doubt(&mut fast.job, &Options::default()).unwrap().is_some() {
            continue;
        }
        proofs += 1;
        let mut precise = case_of(&source);
        let report = precise.check(&Options { sieve: false, ..Options::default() }).result.unwrap();
        let summary = (report.verdict, report.coverage, report.notes.len());
        assert_eq!(summary, (Verdict::Clean, Coverage::All, 0), "{source}\n{report:?}");
        assert!(contents(&fast) == contents(&precise), "{source}");
    }
    assert!((PROGRAMS / 5..PROGRAMS * 4 / 5).contains(&proofs), "{proofs} proofs test too little");
}
