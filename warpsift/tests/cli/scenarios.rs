//! Scenarios as inputs of `check` and `dump`.

use crate::folder::Folder;

const SCENARIO: &str = "
option fixed = false | true
global out: i32[64]
kernel pass grid 1 block 64 {
    shared slot: i32[1]
    if tid == 0 { slot[0] = 42 }
    if fixed { barrier cta }
    out[tid] = slot[0]
}
";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("pass.sift", SCENARIO);
    folder
}

fn verdicts(folder: &Folder, flags: &str) -> Vec<String> {
    let verdict = |line: &str| {
        let json: serde_json::Value = serde_json::from_str(line).unwrap();
        format!("{}: {}", json["case"].as_str().unwrap(), json["verdict"].as_str().unwrap())
    };
    folder.run(&format!("check pass.sift {flags}")).stdout.lines().map(verdict).collect()
}

#[test]
fn each_option_and_target_is_a_case() {
    let folder = folder();
    assert_eq!(verdicts(&folder, "--format json"), ["fixed=false: findings", "fixed=true: clean"]);
    assert_eq!(
        verdicts(&folder, "--format json --set fixed=true --target sm_80 --target gfx942"),
        ["fixed=true target=sm_80: clean", "fixed=true target=gfx942: clean"]
    );
}

#[test]
fn a_case_is_picked_by_name_and_picking_none_is_an_error() {
    let folder = folder();
    assert_eq!(verdicts(&folder, "--format json --case fixed=true"), ["fixed=true: clean"]);
    assert_eq!(verdicts(&folder, "--format json --case fixed=maybe"), [": error"]);
}

#[test]
fn a_library_scenario_runs_by_name_with_no_file() {
    let folder = Folder::new();
    assert_eq!(folder.run("check triton-11401").status, 1);
    assert!(folder.run("check triton-1140").stderr.contains("did you mean `triton-11401`?"));
}

#[test]
fn dump_prints_the_program_of_each_case() {
    let folder = folder();
    let barriers = |input: &str| {
        let run = folder.run(&format!("dump {input}"));
        assert_eq!(run.status, 0, "{}", run.stderr);
        run.stdout.to_lowercase().matches("barrier").count()
    };
    assert_eq!(["racy.ptx", "kernel.ptx", "launch.toml", "pass.sift"].map(barriers), [0, 1, 1, 1]);
}
