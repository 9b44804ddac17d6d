//! `test`, `scenarios` and `targets`, run as a user runs them.

use std::path::Path;
use std::process::Command;

/// Two warps' worth of lanes on NVIDIA are one wave on AMD.
const EXCHANGE: &str = "
    option sync = warp | cta
    kernel exchange block 64 {
        shared cells: i32[64]
        cells[tid] = 1
        barrier sync
        assert cells[tid ^ 32] == 1
    }
    expect race(RAW) when sync == warp && warp_width == 32
    expect clean otherwise";

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("exchange.sift"), EXCHANGE).unwrap();
    folder
}

fn run(folder: &Path, line: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsift"));
    command.current_dir(folder).env_remove("CLICOLOR_FORCE").args(line.split(' '));
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn several_targets_make_one_table() {
    let table = "\
exchange.sift  sm_80         gfx942
  sync=warp    ok race(RAW)  ok clean
  sync=cta     ok clean      ok clean

4 passed
";
    let line = "test exchange.sift --target sm_80 --target gfx942";
    assert_eq!(run(folder().path(), line), (0, table.to_owned()));
}

#[test]
fn a_setting_or_a_target_file_changes_a_verdict() {
    let folder = folder();
    let (status, printed) = run(folder.path(), "targets sm_80");
    assert_eq!(status, 0);
    let unfenced = printed.replace("cta.fences = [\"shared\", \"global\"]", "cta.fences = []");
    std::fs::write(folder.path().join("same.toml"), printed).unwrap();
    std::fs::write(folder.path().join("unfenced.toml"), unfenced).unwrap();
    let status = |flags| run(folder.path(), &format!("test . {flags}")).0;
    assert_eq!(status("--target same.toml"), 0);
    assert_eq!(status("--target unfenced.toml"), 1);
    assert_eq!(status("--set barriers.cta.fences=none"), 1);
    assert_eq!(status("--set sync=grid"), 2);
}

#[test]
fn the_report_does_not_depend_on_the_number_of_jobs() {
    let folder = folder();
    let json = |flags| run(folder.path(), &format!("test exchange.sift --format json {flags}")).1;
    let whole = json("--jobs 1");
    assert_eq!(whole.matches("\"result\":\"passed\"").count(), 2);
    assert_eq!(json("--jobs 4"), whole);
}

#[test]
fn a_listed_scenario_can_be_printed() {
    let here = Path::new(".");
    let (_, list) = run(here, "scenarios");
    assert_eq!(list.lines().count(), warpsift_scenarios::all().len());
    let name = list.split(' ').next().unwrap();
    let text = warpsift_scenarios::find(name).unwrap().text;
    assert_eq!(run(here, &format!("scenarios {name}")), (0, text.to_owned()));
    assert_eq!(run(here, "scenarios nothing").0, 2);
}
