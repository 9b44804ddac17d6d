//! The runtime, the driver and cuBLAS answer as those of CUDA 13.0 did on an H200.

use crate::{Run, in_repository, or_skip, warpsift};

const CASES: &str = "errors assert trap misaligned capture graphs pools driver blas";

#[test]
fn codes_names_and_results_are_a_gpu_s() {
    or_skip!(warpsift::nvcc::locate().ok());
    let source = in_repository("warpsift/tests/cuda/answers.cu");
    let mut command = warpsift();
    command.arg("run").arg(&source).args(["-lcuda", "-lcublas", "-lcublasLt", "--"]);
    let run = Run::of(command.args(CASES.split(' ')));
    // cuBLAS itself prints why it refuses a call, and a rounded zero may have either sign.
    let lines = |text: &str| {
        let own = text.lines().filter(|line| !line.starts_with(" **"));
        Vec::from_iter(own.map(|line| line.replace("-0.00", "0.00")))
    };
    let (got, expected) = (lines(&run.stdout), lines(include_str!("answers.expected")));
    got.iter()
        .zip(&expected)
        .for_each(|(got, expected)| assert_eq!(got, expected, "{}", run.stderr));
    assert_eq!(got.len(), expected.len(), "{}", run.stderr);
}
