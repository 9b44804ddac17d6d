//! How long a small scenario takes from text to job: the best of many rounds.

use std::hint::black_box;
use std::time::Instant;

use warpsift_readers::{Input, sift};

const SCENARIO: &str = "
target sm_90
global out: i32[2][64]
kernel broadcast grid 2 block 64 cluster 2 {
    shared scratch: i32[64]
    if tid == 0 { scratch[0] = 42 }
    barrier cluster
    let result = scratch@0[0]
    barrier cluster
    scratch[tid] = result
    barrier cta
    out[cta][tid] = scratch[tid ^ 32]
    assert result == 42
}
expect clean";
const READS: u32 = 20;

fn main() {
    let round = |_| {
        let start = Instant::now();
        for _ in 0..READS {
            let input = Input::new("broadcast.sift", black_box(SCENARIO));
            black_box(sift::read(&input, &sift::Request::default()).expect("it is valid"));
        }
        start.elapsed() / READS
    };
    println!("{:.1?} a scenario", (0..500).map(round).min().unwrap_or_default());
}
