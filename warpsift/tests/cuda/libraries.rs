//! The examples that use NVIDIA's libraries print what they printed on a GPU, with no finding.
//!
//! They take minutes to compile, so they run only with `--ignored` and in CI. The two that use
//! CUTLASS need its `include` folder in `CUTLASS_INCLUDE`.

use crate::{Run, in_repository, or_skip, warpsift};

fn prints_as_on_a_gpu(name: &str, options: &[&str]) {
    or_skip!(warpsift::nvcc::locate().ok());
    let source = in_repository(&format!("examples/cuda/{name}.cu"));
    let run = Run::of(warpsift().arg("run").arg(&source).args(options));
    let expected = std::fs::read_to_string(source.with_extension("expected")).unwrap();
    assert_eq!((run.status, &run.stdout), (0, &expected), "{}", run.stderr);
}

#[test]
#[ignore = "slow to compile"]
fn thrust_cub_groups_and_atomics_are_right_and_clean_on_a_million_elements() {
    prints_as_on_a_gpu("thrust", &["--", "1000000", "copy"]);
    for name in ["cub", "groups", "atomics"] {
        prints_as_on_a_gpu(name, &[]);
    }
}

#[test]
#[ignore = "slow to compile, and needs CUTLASS"]
fn cutlass_products_are_right_and_clean() {
    let include = std::env::var("CUTLASS_INCLUDE").expect("CUTLASS_INCLUDE names its headers");
    for (name, target) in [("gemm_sm80", "sm_80"), ("gemm_sm90", "sm_90")] {
        prints_as_on_a_gpu(name, &["--target", target, "--expt-relaxed-constexpr", "-I", &include]);
    }
}
