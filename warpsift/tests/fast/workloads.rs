//! Compiler output gives the same bytes at every SIMD level and on any number of threads.

use warpsift::{Case, Loader};
use warpsift_sim::{Options, SimdLevel, first_doubt};

use crate::{case_of, contents};

fn levels() -> Vec<SimdLevel> {
    let best = SimdLevel::new();
    let mut levels = vec![SimdLevel::baseline(), best];
    #[cfg(target_arch = "x86_64")]
    levels.extend(best.as_avx2().map(SimdLevel::Avx2));
    levels
}

fn proved(mut case: Case, options: &Options) -> Case {
    assert_eq!(first_doubt(&mut case.job, options).unwrap(), None, "{}", case.heading.file);
    case
}

#[test]
fn the_first_cta_of_each_benchmark_is_proved_and_matches_the_precise_pass_at_every_level() {
    let names = [
        "opencl/bitonic",
        "opencl/stencil",
        "opencl/transpose",
        "cuda/hgemm-512",
        "varied/debug-build",
        "varied/radix-sort",
        "varied/triton-attention-mma",
    ];
    for name in names {
        let file = format!("{}/../benchmarks/{name}/launch.toml", env!("CARGO_MANIFEST_DIR"));
        let load = || {
            let mut case = Loader::default().load(&file).unwrap().remove(0);
            case.job.launches[0].grid = [1; 3];
            case
        };
        let mut precise = load();
        precise.check(&Options { sieve: false, ..Options::default() }).result.unwrap();
        for simd in levels() {
            let fast = proved(load(), &Options { simd, ..Options::default() });
            assert!(contents(&fast) == contents(&precise), "{name} at {simd:?}");
        }
    }
}

/// Long enough to be spread over threads. With `clash`, the first CTA and the last share a word.
fn spread(clash: bool) -> Case {
    case_of(&format!(
        "global x: i32[600][128] = iota
        global sums: i32[2]
        kernel k grid 600 block 128 {{
            let value = x[cta][tid]
            for i in 0..50 {{ value = value * 3 + i }}
            x[{clash} && cta == 599 ? 0 : cta][tid] = value
            atomic_add(sums[0], 1)
            atomic_min(sums[1], -cta)
        }}"
    ))
}

#[test]
fn any_number_of_threads_gives_the_same_bytes_and_the_same_doubt() {
    let alone = proved(spread(false), &Options::default());
    assert_eq!(contents(&alone)[1], [76_800, -599].map(i32::to_le_bytes).as_flattened());
    for jobs in [2, 5] {
        let options = Options { jobs, ..Options::default() };
        assert!(contents(&proved(spread(false), &options)) == contents(&alone));
        assert_eq!(options.monitor.ctas_done.load(std::sync::atomic::Ordering::Relaxed), 600);
        let mut racy = spread(true);
        assert_eq!(first_doubt(&mut racy.job, &options).unwrap(), Some(warpsift_sim::Doubt::Race));
        assert!(contents(&racy) == contents(&spread(true)));
    }
}
