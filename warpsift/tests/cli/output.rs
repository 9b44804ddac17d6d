//! Files that the command writes, and outputs that fail.

use crate::folder::{Folder, Run, reversed};

#[test]
fn save_writes_the_final_buffers_and_overwrites_only_when_forced() {
    let folder = Folder::new();
    assert_eq!(folder.run("check launch.toml --save final").status, 0);
    assert_eq!(folder.words("final/out.npy"), reversed());

    folder.write("final/out.npy", "mine");
    let refused = folder.run("check launch.toml --save final");
    assert!(refused.status == 2 && refused.stderr.contains("--force"), "{refused:?}");
    assert_eq!(folder.read("final/out.npy"), "mine");

    assert_eq!(folder.run("check launch.toml --save final --force").status, 0);
    assert_eq!(folder.words("final/out.npy"), reversed());
}

#[test]
fn a_buffers_name_cannot_leave_the_folder() {
    let folder = Folder::new();
    folder.edit("launch.toml", "buffers.out", "buffers.\"../out\"");
    folder.edit("launch.toml", "\"out\"]", "\"../out\"]");
    assert_eq!(folder.run("check launch.toml --save final").status, 0);
    assert_eq!(folder.words("final/___out.npy"), reversed());
    assert!(!folder.path("out.npy").exists());
}

#[test]
fn a_saved_launch_gives_the_same_findings() {
    let folder = Folder::new();
    let original = folder.run("check racy.toml --save-launch saved");
    let saved = Run::of(folder.command("check launch.toml").current_dir(folder.path("saved")));
    let findings = |run: &Run| {
        let lines = run.stdout.lines().filter(|line| !line.contains(".toml"));
        (run.status, lines.collect::<Vec<_>>().join("\n"))
    };
    assert_eq!(findings(&saved), findings(&original));
    assert_eq!(saved.status, 1);
}

#[test]
fn output_holds_what_stdout_would_but_never_replaces_an_input() {
    let folder = Folder::new();
    let printed = folder.run("check launch.toml --format json").stdout;
    assert_eq!(folder.run("check launch.toml --format json --output report").stdout, "");
    assert_eq!(folder.read("report"), printed);

    let launch = folder.read("launch.toml");
    assert_eq!(folder.run("check launch.toml --output ./launch.toml").status, 2);
    assert_eq!(folder.read("launch.toml"), launch);
}

#[test]
fn a_closed_pipe_keeps_the_exit_status_and_prints_nothing() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = Run::of(Folder::new().command("check launch.toml launch.toml").stdout(writer));
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error_and_no_panic() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let run = Run::of(Folder::new().command("check launch.toml").stdout(full));
    assert_eq!(run.status, 2);
    assert!(run.stderr.starts_with("error: cannot write"), "{}", run.stderr);
}

#[test]
fn sarif_has_a_result_for_a_finding_and_a_notification_for_an_error() {
    let run = Folder::new().run("check racy.toml launch.toml gone.toml --format sarif");
    let log: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    let (race, invocation) = (&log["runs"][0]["results"][0], &log["runs"][0]["invocations"][0]);
    assert_eq!([&log["version"], &race["ruleId"], &race["level"]], ["2.1.0", "race", "error"]);
    assert_eq!(race["locations"][0]["physicalLocation"]["region"]["startLine"], 7);
    assert_eq!(race["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], 5);
    assert_eq!(invocation["executionSuccessful"], false);
    assert_eq!(invocation["toolExecutionNotifications"].as_array().unwrap().len(), 1);
}

#[test]
fn completions_know_the_flags() {
    assert!(Folder::new().run("completions bash").stdout.contains("--exhaustive"));
}
