//! HIP sources and programs. Without hipcc, each test says that it is skipped.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::skip::unless_lacking;

/// The exit status, and then stdout and stderr.
fn warpsift(line: &str) -> Option<(i32, String, String)> {
    unless_lacking(warpsift::hipcc::locate().ok(), "hipcc")?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsift"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/amd"));
    let output = command.args(line.split_whitespace()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Some((output.status.code().unwrap(), stdout, stderr))
}

#[test]
fn a_program_prints_meets_at_the_grid_barrier_and_learns_of_its_device() {
    for (flags, device) in [("", "gfx942 64"), ("-O0 --target gfx1200", "gfx1200 32")] {
        let Some((status, stdout, stderr)) = warpsift(&format!("run program.hip {flags}")) else {
            return;
        };
        let wanted = format!(
            "{device}\nthread 7 of a rather long name, longer than one packet can hold, took \
             -213 and 1.50\nlast 192\nhipErrorInvalidDevice\n"
        );
        assert_eq!((status, stdout), (0, wanted), "{stderr}");
    }
}

#[test]
fn a_program_without_its_grid_barrier_races_at_its_own_lines() {
    let Some((status, _, stderr)) = warpsift("run program.hip -DUNORDERED") else { return };
    assert_eq!(status, 1);
    assert!(stderr.contains("error[race]") && stderr.contains("--> program.hip:"), "{stderr}");
}

#[test]
fn a_source_is_checked_in_the_launch_that_its_comment_states() {
    let Some((status, stdout, _)) = warpsift("check program.hip") else { return };
    assert_eq!(status, 1);
    assert!(stdout.contains("error[assertion]") && stdout.contains("assert(count"), "{stdout}");
}

#[test]
fn calls_take_the_arguments_that_hip_gives_them() {
    let Some((status, stdout, stderr)) = warpsift("run calls.hip") else { return };
    assert_eq!((status, &*stdout), (0, "0 1 0\n"), "{stderr}");
}
