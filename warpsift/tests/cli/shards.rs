//! `--shard` and `merge`.

use crate::folder::{Folder, Run};

const CHECK: &str = "check racy.toml launch.toml gone.toml --target sm_80 --target sm_90";

fn run_shards(folder: &Folder, count: usize, flags: &str) -> String {
    let shard = |index| {
        folder.run(&format!("{CHECK} --shard {index}/{count} --output {index}.json {flags}"));
        format!("{index}.json")
    };
    (1..=count).rev().map(shard).collect::<Vec<_>>().join(" ")
}

#[test]
fn merged_shards_are_the_whole_report_in_every_format() {
    let folder = Folder::new();
    // Seven shards of six cases leave one empty.
    for count in [1, 4, 7] {
        let files = run_shards(&folder, count, "--format json");
        assert_eq!(
            folder.run(&format!("merge {files}")),
            folder.run(&format!("{CHECK} --format json"))
        );
        for format in ["text", "sarif"] {
            let whole = folder.run(&format!("{CHECK} --format {format}"));
            assert!(whole.stdout.contains("race"));
            assert_eq!(folder.run(&format!("merge {files} --format {format}")), whole);
        }
    }
}

#[test]
fn merged_shards_of_test_and_litmus_are_the_whole_report() {
    let folder = Folder::new();
    let program =
        "option n = 1 | 2 | 3\nglobal x: i32\nkernel k grid n block 1 { x += 1 }\nexpect clean";
    folder.write("count.sift", program);
    for (command, words) in [("test", "failed"), ("litmus --question race-free", "false")] {
        for format in ["text", "json"] {
            let line = format!("{command} count.sift missing.sift --format {format}");
            folder.run(&format!("{line} --shard 1/2 --output 1.json"));
            folder.run(&format!("{line} --shard 2/2 --output 2.json"));
            let whole = folder.run(&line);
            assert!(whole.status == 2 && whole.stdout.contains(words), "{whole:?}");
            assert_eq!(folder.run("merge 2.json 1.json"), whole);
            assert!(folder.run("merge 1.json").stderr.contains("shard 2/2 is missing"));
        }
    }
}

#[test]
fn a_shard_may_be_indented_but_not_cut_short() {
    let folder = Folder::new();
    let files = run_shards(&folder, 2, "--format text");
    let (whole, text) = (folder.run(&format!("merge {files}")), folder.read("1.json"));
    let indent = |line: &str| format!("{:#}", line.parse::<serde_json::Value>().unwrap());
    folder.write("1.json", text.lines().map(indent).collect::<String>());
    assert_eq!(folder.run(&format!("merge {files}")), whole);
    folder.write("1.json", &text[..text.len() - 10]);
    assert!(folder.run(&format!("merge {files}")).stderr.contains("--> 1.json:3:1"));
}

#[test]
fn missing_repeated_and_foreign_shards_are_refused() {
    let folder = Folder::new();
    run_shards(&folder, 3, "--seed 0");
    folder.run(&format!("{CHECK} --shard 2/3 --output other.json --seed 1"));
    let refusals = [
        ("1.json 3.json", "shard 2/3 is missing"),
        ("1.json 2.json 3.json 2.json", "given before"),
        ("1.json other.json 3.json", "another run"),
        ("launch.toml", "did not write this line"),
    ];
    for (files, words) in refusals {
        let run = folder.run(&format!("merge {files}"));
        assert_eq!((run.status, run.stdout.as_str()), (2, ""));
        assert!(run.stderr.contains(words), "{files}: {}", run.stderr);
    }
}

/// Each line after `drawn` needs one rare order of the tickets, and the last needs none that exists.
const RARE: &str = "
global next: i32
global same: i32
global out: i32[8]
kernel draw grid 4 block 1 {
    let a = atomic_add(next, 1)
    let b = atomic_add(next, 1)
    let c = atomic_add(next, 1)
    if cta == 0 { same = 1 }
    if cta == 0 { out[1] = 2 }
    let drawn = 1000 * cta + 100 * a + 10 * (b - a) + (c - b)
    if drawn == 3024 { out[0] = 1 }
    if drawn == 2137 { out[8 + a] = 1 }
    if drawn == 1271 { assert a == 9 }
    if drawn == 3352 { same = 1 }
    if drawn == 1055 { out[1] = 1 }
    if drawn == 9999 { out[2] = 1 }
}
";

/// Holds the merge of these shards to the whole run, whose text it returns. The inputs are out of
/// the merge's reach.
fn merges_as_one_run(folder: &Folder, line: &str, counts: &[usize], formats: &[&str]) -> Run {
    let whole = |format| folder.run(&format!("{line} --format {format}"));
    let wholes = Vec::from_iter(formats.iter().map(whole));
    for count in counts {
        let elsewhere = tempfile::tempdir().unwrap();
        let shard = |index| {
            let run = folder.run(&format!("{line} --shard {index}/{count} --jobs {index}"));
            std::fs::write(elsewhere.path().join(format!("{index}.json")), run.stdout).unwrap();
            format!("{index}.json")
        };
        let files = Vec::from_iter((1..=*count).rev().map(shard)).join(" ");
        for (format, whole) in formats.iter().zip(&wholes) {
            let mut merge = folder.command(&format!("merge {files} --format {format}"));
            assert_eq!(&Run::of(merge.current_dir(&elsewhere)), whole, "{line}, {count} shards");
        }
    }
    wholes.into_iter().next().unwrap()
}

fn check_in_shards(scenario: &str, flags: &str, counts: &[usize]) -> Run {
    let folder = Folder::new();
    folder.write("case.sift", scenario);
    let line = format!("check case.sift {flags}");
    merges_as_one_run(&folder, &line, counts, &["text", "json", "sarif"])
}

#[test]
fn shards_of_one_cases_schedules_merge_into_its_report() {
    let opening = check_in_shards(RARE, "--schedules 100", &[2]);
    assert_eq!(opening.status, 0);
    assert!(opening.stdout.contains("case.sift:12, 13, 15, 16, 17"), "{opening:?}");

    let whole = check_in_shards(RARE, "--schedules 6000", &[2, 3, 7]);
    for words in ["[race]", "[equal-stores]", "case.sift:17\n", "3 findings", "6000 schedules"] {
        assert!(whole.stdout.contains(words), "no {words} in {whole:?}");
    }
    for flags in
        ["--seed 1 --strict", "--seed 2 --allow case.sift:14 --target sm_80 --target sm_90"]
    {
        assert_eq!(check_in_shards(RARE, &format!("--schedules 6000 {flags}"), &[4]).status, 1);
    }
}

#[test]
fn a_shard_runs_only_its_share_of_the_schedules() {
    let folder = Folder::new();
    folder.write("case.sift", RARE);
    let own = |index| folder.json(&format!("check case.sift --schedules 2176 --shard {index}/4")).1;
    let shards = [1, 2, 3, 4].map(own);
    assert!(shards.iter().all(|shard| shard["schedules"] == 128 + 2048 / 4));
    assert!(shards.iter().any(|shard| shard["findings"] != shards[0]["findings"]));
    folder.write("1.json", shards[0].to_string());
    assert!(folder.run("merge 1.json").stderr.contains("shard 2/4 is missing"));
    assert!(folder.run("merge 1.json 1.json").stderr.contains("given before"));
}

#[test]
fn what_other_shards_found_after_a_step_limit_is_left_out() {
    let endless = RARE.replace("assert a == 9", "for i in 0..1000000 { out[3] = i }");
    let whole = check_in_shards(&endless, "--schedules 6000 --step-limit 1000", &[2, 5]);
    assert!(whole.stdout.contains("limit of 1000 steps"), "{whole:?}");
    // A later schedule reaches line 13, and goes out of bounds there.
    assert!(
        whole.stdout.contains("13, ") && !whole.stdout.contains("[out-of-bounds]"),
        "{whole:?}"
    );
}

#[test]
fn a_case_that_needs_one_schedule_or_cannot_be_read_merges_too() {
    let folder = Folder::new();
    for (file, status) in [("launch.toml", 0), ("racy.ptx", 1), ("gone.toml", 2)] {
        let line = format!("check {file} --schedules 20");
        assert_eq!(merges_as_one_run(&folder, &line, &[2], &["text", "json"]).status, status);
    }
}

#[test]
fn a_shard_that_was_stopped_leaves_the_merge_inconclusive() {
    let folder = Folder::new();
    folder.write("case.sift", RARE.replace("drawn == ", "drawn == 10000 + "));
    let line = "check case.sift --schedules 2000000";
    folder.run(&format!("{line} --shard 1/2 --output 1.json --time-limit 0"));
    folder.run(&format!("{line} --shard 2/2 --output 2.json --time-limit 0.2"));
    let (status, report) = folder.json("merge 1.json 2.json");
    assert!(status == 3 && report["schedules"].as_u64() < Some(2_000_000), "{report}");
}

#[test]
fn shards_of_mutants_merge_into_the_whole_list() {
    let folder = Folder::new();
    let fuzz = |input: &str| {
        merges_as_one_run(&folder, &format!("fuzz {input}"), &[1, 3, 8], &["text", "json"])
    };
    let clean = fuzz("launch.toml --mutants 6 --target sm_80 --target sm_90");
    assert!(clean.status == 0 && clean.stdout.contains("race: "), "{clean:?}");
    assert_eq!(clean.stdout.matches("[6/6]").count(), 2);
    assert_eq!([fuzz("racy.toml").status, fuzz("gone.toml").status], [1, 2]);
}

#[cfg(unix)]
#[test]
fn shards_of_a_pass_merge_into_its_first_failure() {
    use warpsift::pass_fuzz::{Policy, Sequence};

    let folder = Folder::new();
    // A pass that knows the right answer for the first programs, and adds nothing to any other.
    let answer = |seed| {
        let program = Sequence::from_seed(seed);
        let placed = Policy::KeepTheRead.insert_barriers(&program);
        let [given, placed] = [program, placed].map(|it| serde_json::to_string(&it).unwrap());
        format!("'{given}') echo '{placed}';;\n")
    };
    let answers: String = (0..7).map(answer).collect();
    let script = format!("while read -r it; do case $it in\n{answers}*) echo \"$it\";; esac; done");
    folder.write("pass.sh", script);
    let fuzz = |programs| {
        let line = format!("fuzz --pass sh\tpass.sh --programs {programs}");
        merges_as_one_run(&folder, &line, &[2, 3], &["text", "json"])
    };
    assert_eq!(fuzz(7).stdout, "no race and no needless barrier in 7 programs\n");
    let failed = fuzz(30);
    assert!(failed.status == 1 && failed.stdout.contains("after 8 programs"), "{failed:?}");
}

#[test]
fn shards_of_different_contents_are_refused_but_line_ends_do_not_count() {
    let folder = Folder::new();
    let shard = |index| folder.run(&format!("{CHECK} --shard {index}/2 --output {index}.json"));
    let merged = || folder.run("merge 1.json 2.json");
    shard(1);
    folder.write("kernel.ptx", folder.read("kernel.ptx").replace('\n', "\r\n"));
    shard(2);
    assert!(merged().stdout.contains("error[race]"));
    folder.edit("kernel.ptx", ".version", "// edited\n.version");
    shard(2);
    assert!(merged().stderr.contains("this shard belongs to another run"));
}
