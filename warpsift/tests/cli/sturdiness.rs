//! Caps on memory, disk and time.

use std::process::{Command, Stdio};

use crate::folder::{Folder, Run};

const MEMORY_CAP: &str = "-v 2000000";
/// In blocks of 512 bytes.
const FILE_CAP: &str = "-f 1";

fn run_under(cap: &str, folder: &Folder, line: &str) -> Run {
    folder.shell(&format!("ulimit {cap}; exec \"$0\" {line}"))
}

#[track_caller]
fn assert_refused(run: &Run, words: &str) {
    assert!(run.status == 2 && run.stderr.contains(words), "no {words:?} in {run:?}");
}

fn files(folder: &Folder) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(folder.path("")).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    paths.filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?))).collect()
}

#[test]
fn an_impossible_launch_is_refused_before_its_buffers_take_memory() {
    for (from, to, words) in [
        ("[64, 1, 1]", "[64, 32, 1]", "more than the 1024"),
        ("[2, 1, 1]", "[65536, 1024, 1]", "warpsift's limit"),
        ("args", "cluster = 3\nargs", "whole number of clusters"),
        ("args", "shared_bytes = 232400\nargs", "shared memory"),
        ("\"out\"]", "\"oot\"]", "did you mean `out`?"),
        ("args", "args", "no memory is left"),
    ] {
        let folder = Folder::new();
        folder.edit("launch.toml", "len = 128", "len = 4_000_000_000");
        folder.edit("launch.toml", from, to);
        assert_refused(&run_under(MEMORY_CAP, &folder, "check launch.toml"), words);
    }
}

#[test]
fn arguments_are_counted_and_their_launch_is_checked_before_any_is_filled() {
    let folder = Folder::new();
    let check = |flags| {
        let line = format!("check kernel.ptx --arg 'i32[3000000000]:iota' {flags}");
        run_under(MEMORY_CAP, &folder, &line)
    };
    assert_refused(&check("--block 2048"), "larger than sm_90");
    assert_refused(&check("--grid 100000,1000"), "warpsift's limit");
    assert_refused(&check("--arg 'i32[3000000000]'"), "limit of 16 GiB");
}

#[test]
fn variables_count_towards_the_limit_before_any_buffer_is_filled() {
    let folder = Folder::new();
    folder.edit("launch.toml", "len = 128", "len = 4_000_000_000");
    folder.edit("kernel.ptx", ".visible .entry", ".global .b8 table[2000000000];\n.visible .entry");
    assert_refused(&run_under(MEMORY_CAP, &folder, "check launch.toml"), "limit of 16 GiB");
}

#[test]
fn running_out_of_memory_anywhere_is_an_error_and_no_abort() {
    let folder = Folder::new();
    folder.edit("kernel.ptx", ".visible .entry", ".global .b8 table[4000000000];\n.visible .entry");
    assert_refused(&run_under(MEMORY_CAP, &folder, "check launch.toml"), "out of memory");
}

#[test]
fn a_file_that_does_not_fit_leaves_every_file_as_it_was() {
    let folder = Folder::new();
    folder.run("check launch.toml --output report");
    // Its first buffer fits, and its second does not.
    folder.write("two.toml", folder.read("launch.toml").replacen("len = 128", "len = 64", 1));
    folder.edit("two.toml", "[2, 1, 1]", "[1, 1, 1]");
    let before = files(&folder);
    for line in [
        "check racy.toml --output report",
        "check racy.toml --html report",
        "check two.toml --save saved",
        "check two.toml --save-launch saved",
        "barriers racy.toml --fix --output fixed",
        "fuzz launch.toml --output report",
        "dump launch.toml --output report",
        "learn --html site",
    ] {
        assert_refused(&run_under(FILE_CAP, &folder, line), "File too large");
        assert!(files(&folder) == before, "{line} left a file");
    }
    assert_refused(&run_under("-f 0", &folder, "learn 1 --exercise new.sift"), "File too large");
    assert!(files(&folder) == before);
}

/// Opening it blocks for ever.
fn folder_with_a_pipe(name: &str) -> Folder {
    let folder = Folder::new();
    let _ = std::fs::remove_file(folder.path(name));
    assert!(Command::new("mkfifo").arg(folder.path(name)).status().unwrap().success());
    folder
}

#[test]
fn the_time_limit_ends_a_load_that_never_would() {
    let folder = folder_with_a_pipe("kernel.ptx");
    for command in ["check", "barriers", "barriers --fix", "fuzz", "test", "replay"] {
        for file in ["launch.toml", "kernel.ptx"] {
            let token = if command == "replay" { " 1-AAAAAAAA" } else { "" };
            let run = folder.run(&format!("{command} {file}{token} --time-limit 0.01"));
            assert_eq!(run.status, 3, "{command} {file}: {run:?}");
        }
    }
}

#[test]
fn ctrl_c_during_a_load_keeps_what_was_found() {
    let folder = folder_with_a_pipe("kernel.ptx");
    let mut command = folder.command("check racy.toml launch.toml --jobs 1");
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    // This returns once the second case has begun to read.
    let _pipe = std::fs::File::create(folder.path("kernel.ptx")).unwrap();
    // SAFETY: it only sends a signal, to our own child.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text.ends_with("2 cases: 1 with findings, 1 inconclusive\n"), "{text}");
}

#[test]
fn the_time_limit_ends_the_wait_for_a_pass() {
    let run = Folder::new().run("fuzz --pass cat\t>given;: --time-limit 0.1");
    assert!(run.status == 3 && run.stdout.contains("0 programs, when"), "{run:?}");
}

#[test]
fn a_file_or_a_function_past_its_limit_is_refused_unread() {
    let folder = Folder::new();
    std::fs::File::create(folder.path("large.ptx")).unwrap().set_len(1 << 33).unwrap();
    assert_refused(&folder.run("check large.ptx"), "limit of 256 MiB");
    folder.edit("kernel.ptx", "ret;", &format!("{} no instruction", ";".repeat(8_000_001)));
    assert_refused(&folder.run("check kernel.ptx"), "more statements than the limit");
}
