//! Each mistake gives one error, at its line, and exit status 2.

use crate::folder::Folder;

#[track_caller]
fn assert_refused(folder: &Folder, file: &str, line: usize, words: &str) {
    let run = folder.run("check launch.toml");
    assert_eq!((run.status, run.stdout.as_str()), (2, ""), "{}", run.stderr);
    assert_eq!(run.stderr.lines().filter(|line| line.starts_with("error")).count(), 1);
    assert!(run.stderr.contains(&format!("--> {file}:{line}:")), "{}", run.stderr);
    assert!(run.stderr.contains(words), "{}", run.stderr);

    let (status, json) = folder.json("check launch.toml");
    assert_eq!((status, &json["verdict"]), (2, &"error".into()));
    assert!(json["message"].as_str().unwrap().starts_with(&format!("{file}:{line}:")));
}

/// The error is on the line that holds `at` after the edit.
#[track_caller]
fn assert_edit_refused(from: &str, to: &str, at: &str, words: &str) {
    let folder = Folder::new();
    folder.edit("launch.toml", from, to);
    assert_refused(&folder, "launch.toml", folder.line_of("launch.toml", at), words);
}

#[test]
fn the_unedited_launch_is_clean() {
    let run = Folder::new().run("check launch.toml");
    assert_eq!(
        run.stdout,
        "launch.toml: clean under all schedules, for any contents of the buffers\n"
    );
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
}

#[test]
fn truncated_ptx_is_refused_where_it_ends() {
    let folder = Folder::new();
    let ptx = folder.read("kernel.ptx");
    folder.write("kernel.ptx", &ptx[..ptx.find("[%rd6]").unwrap() + 5]);
    assert_refused(&folder, "kernel.ptx", folder.line_of("kernel.ptx", "ld.global"), "end");
}

#[test]
fn a_misspelt_instruction_is_named() {
    let folder = Folder::new();
    folder.edit("kernel.ptx", "ld.global", "ld.glbal");
    assert_refused(&folder, "kernel.ptx", folder.line_of("kernel.ptx", "glbal"), "glbal");
}

#[test]
fn a_wrong_argument_count_says_the_right_one() {
    assert_edit_refused(r#"["in", "out"]"#, r#"["in"]"#, "args", "takes 2 arguments, not 1");
}

#[test]
fn a_missing_buffer_gets_a_suggestion() {
    assert_edit_refused(r#""out"]"#, r#""oot"]"#, "args", "did you mean `out`?");
}

#[test]
fn an_unknown_key_gets_a_suggestion() {
    assert_edit_refused("grid =", "gird =", "gird", "did you mean `grid`?");
    assert_edit_refused("source =", "colour = 1\nsource =", "colour", "unknown key `colour`");
}

#[test]
fn a_launch_past_the_targets_limits_is_refused() {
    assert_edit_refused("[64, 1, 1]", "[64, 32, 1]", "[[launch]]", "more than the 1024");
    assert_edit_refused("args", "shared_bytes = 999999\nargs", "[[launch]]", "shared memory");
}

#[test]
fn missing_files_kernels_and_targets_are_refused_where_they_are_named() {
    assert_edit_refused("\"kernel.ptx\"", "\"gone.ptx\"", "gone", "cannot read gone.ptx");
    assert_edit_refused("fill = \"iota\"", "file = \"gone.npy\"", "gone", "cannot read gone.npy");
    assert_edit_refused("\"reverse\"", "\"revers\"", "revers", "did you mean `reverse`?");
    assert_edit_refused("source =", "target = \"sm_9\"\nsource =", "target", "sm_9");
}

#[test]
fn values_that_do_not_fit_are_refused() {
    assert_edit_refused("\"iota\"", "0.5", "fill", "not a whole number");
    assert_edit_refused("\"iota\"", "2147483648", "fill", "does not fit in i32");
    assert_edit_refused("len = 128", "len = -1", "len", "negative");
    assert_edit_refused("[2, 1, 1]", "\"two\"", "grid", "found a string");
    assert_edit_refused("args", "after = [0]\nargs", "after", "does not come before");
}

#[test]
fn buffers_past_the_limit_are_refused_before_any_is_filled() {
    assert_edit_refused("len = 128", "len = 9223372036854775807", "len", "limit of 16 GiB");
    let folder = Folder::new();
    folder.edit("launch.toml", "len = 128", "len = 4_000_000_000");
    folder.edit("launch.toml", "len = 128", "len = 1_000_000_000");
    assert_refused(&folder, "launch.toml", folder.line_of("launch.toml", "1_000"), "16 GiB");
}

#[test]
fn overlapping_buffers_are_refused() {
    let fixed = "address = 0x1000\n[buffers.out]\naddress = 0x1100";
    assert_edit_refused("[buffers.out]", fixed, "0x1100", "`out` overlaps `in`");
}

#[test]
fn one_bad_input_does_not_stop_the_others() {
    let run = Folder::new().run("check gone.toml launch.toml");
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("cannot read gone.toml"));
    assert!(run.stdout.ends_with("2 cases: 1 clean, 1 not checked\n"), "{}", run.stdout);
}

#[test]
fn calls_that_double_at_each_level_are_refused_before_any_is_inlined() {
    let mut ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.func f0() { ret; }\n".to_owned();
    for level in 0..100 {
        ptx += &format!(".func f{}() {{ call f{level}; call f{level}; ret; }}\n", level + 1);
    }
    let folder = Folder::new();
    folder.write("doubling.ptx", ptx + ".entry k() { call f100; ret; }\n");
    let (status, report) = folder.json("check doubling.ptx");
    assert_eq!((status, report["at"]["line"].as_u64()), (2, Some(105)), "{report}");
    assert!(report["message"].as_str().unwrap().contains("with its calls inlined"));
}
