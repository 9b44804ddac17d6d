//! A report speaks of a program in that program's own terms.

use std::path::Path;

use serde_json::Value;

use crate::{Run, SHARED, build, folder, in_repository, or_skip, warpsift};

#[test]
fn a_buffer_has_its_argument_its_allocation_and_its_type_and_a_lock_its_awaited_value() {
    let options = [SHARED[0], SHARED[1], "-arch=compute_90", "-Xcompiler=-g1"];
    let program = or_skip!(build("warpsift/tests/cuda/reports.cu", "reports", &options));
    let allocation = format!("allocated at reports.cu:{}", program.lines(&["allocation"])[0]);
    for case in ["half", "double"] {
        let text = program.run(&format!("-- {case}")).stderr;
        for part in ["`values[5]` can be read", "argument 1", &allocation, "0.0 instead of 2.5"] {
            assert!(text.contains(part), "no {part:?} in\n{text}");
        }
    }
    let folder = folder();
    let save = |case| {
        Run::of(program.command(&format!("--save-launch {case} -- {case}")).current_dir(&folder));
        folder.path().join(case).join("launch-1/launch.toml")
    };
    assert!(std::fs::read_to_string(save("float")).unwrap().contains("dtype = \"f32\""));
    let saved = Run::of(warpsift().arg("check").arg(save("double")));
    assert!(saved.stdout.contains("0.0 instead of 2.5"), "{saved:?}");
    let text = program.run("-- lock").stderr;
    assert!(text.contains("spins here until `lock[0] == 0`, but it holds 1"), "{text}");
}

#[test]
fn the_replay_command_of_a_race_that_only_a_later_launch_has_works() {
    let options = [SHARED[0], SHARED[1], "-arch=compute_90"];
    let program = or_skip!(build("warpsift/tests/cuda/later_race.cu", "later_race", &options));
    let folder = folder();
    let text = Run::of(program.command("--save-launch saved").current_dir(&folder)).stderr;
    let commands = Vec::from_iter(text.lines().filter_map(|it| it.split_once("replay: warpsift ")));
    assert_eq!(commands.len(), 2, "{text}");
    for (_, command) in commands {
        let replay = Run::of(warpsift().args(command.split(' ')).current_dir(&folder));
        assert!(replay.stdout.contains("error[race]"), "{replay:?}");
    }
}

/// Runs a program on a copy of a header that lacks the first barrier after some text. The report
/// must be one finding, whose help is to put a barrier where that one was.
fn names_the_barrier(source: &str, root: &Path, header: &str, after: &str, options: &[&str]) {
    let text = std::fs::read_to_string(root.join(header)).unwrap();
    let (head, tail) = text.split_at(text.find(after).unwrap());
    let line =
        1 + text[..head.len() + tail.find("__syncthreads();").unwrap()].matches('\n').count();
    let folder = folder();
    let copy = folder.path().join(header);
    std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
    std::fs::write(&copy, head.to_owned() + &tail.replacen("__syncthreads();", "", 1)).unwrap();
    let mut command = warpsift();
    command.current_dir(&folder).arg("run").arg(in_repository(source)).arg("-I").arg(folder.path());
    let run = Run::of(command.args(["--format", "json", "-o", "out"]).args(options));
    let report = std::fs::read_to_string(folder.path().join("out")).unwrap();
    let records = report.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let findings =
        Vec::from_iter(records.flat_map(|it| it["findings"].as_array().unwrap().clone()));
    assert_eq!(findings.len(), 1, "{}", run.stderr);
    let edit = &findings[0]["fix"]["edits"][0];
    assert!(edit["file"].as_str().unwrap().ends_with(header), "{}", run.stderr);
    // Only blank lines and comments may lie between the two.
    let put = edit["line"].as_u64().unwrap() as usize;
    let is_blank = |it: &str| it.trim().is_empty() || it.trim().starts_with("//");
    let copied = std::fs::read_to_string(copy).unwrap();
    let mut between = copied.lines().skip(put.min(line) - 1).take(put.abs_diff(line));
    assert!(between.all(is_blank), "it was on line {line}\n{}", run.stderr);
}

#[test]
#[ignore = "slow to compile"]
fn a_barrier_that_is_taken_out_of_cub_is_one_finding_that_names_its_line() {
    let root = or_skip!(warpsift::nvcc::locate().ok()).with_file_name("../include/cccl");
    let header = "cub/block/specializations/block_reduce_warp_reductions.cuh";
    let source = "warpsift/tests/cuda/block_sum.cu";
    names_the_barrier(source, &root, header, "T ApplyWarpAggregates(", &[]);
}

#[test]
#[ignore = "slow to compile, and needs CUTLASS"]
fn a_barrier_that_is_taken_out_of_cutlass_is_one_finding_that_names_its_line() {
    or_skip!(warpsift::nvcc::locate().ok());
    let include = std::env::var("CUTLASS_INCLUDE").expect("CUTLASS_INCLUDE names its headers");
    let options = ["--target", "sm_80", "--expt-relaxed-constexpr", "-I", &include];
    let (source, header) =
        ("examples/cuda/gemm_sm80.cu", "cutlass/gemm/threadblock/mma_multistage.h");
    names_the_barrier(source, Path::new(&include), header, "void gmem_wait()", &options);
}
