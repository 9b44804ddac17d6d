//! `check --shard` and `merge`.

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
