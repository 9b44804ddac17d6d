//! `--shard` and `merge`.

use crate::folder::Folder;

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
