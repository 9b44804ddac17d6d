use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

/// A folder with the example kernel, which lacks its barrier.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/reverse");
        for name in ["kernel.cu", "kernel.ptx", "launch.toml"] {
            std::fs::copy(example.join(name), folder.path().join(name)).unwrap();
        }
        Folder(folder)
    }

    fn repaired() -> Self {
        let folder = Folder::new();
        assert_eq!(folder.run(&["barriers", "launch.toml", "--fix", "--output", "new.ptx"]).0, 0);
        std::fs::rename(folder.0.path().join("new.ptx"), folder.0.path().join("kernel.ptx"))
            .unwrap();
        folder
    }

    /// The exit status, and stdout followed by stderr.
    fn run(&self, words: &[&str]) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpsift"));
        let output = command.current_dir(self.0.path()).args(words).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    }

    fn json(&self, words: &[&str]) -> (i32, Value) {
        let (status, text) = self.run(&[words, &["--format", "json"]].concat());
        (status, serde_json::from_str(&text).unwrap_or_else(|_| panic!("{text}")))
    }
}

#[test]
fn a_repair_is_shown_in_the_ptx_and_in_the_source_and_writes_nothing_unasked() {
    let folder = Folder::new();
    let (status, text) = folder.run(&["barriers", "launch.toml", "--fix"]);
    assert_eq!(status, 0);
    assert!(
        text.contains("\n+\tbar.sync 0;\n") && text.contains("\n+    __syncthreads();\n"),
        "{text}"
    );
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 3);
    assert_eq!(folder.run(&["check", "launch.toml"]).0, 1);
}

#[test]
fn a_repair_never_overwrites_an_input() {
    for input in ["launch.toml", "kernel.ptx", "kernel.cu"] {
        let (status, text) = Folder::new().run(&["barriers", "launch.toml", "--fix", "-o", input]);
        assert!(status == 2 && text.contains("would overwrite"), "{text}");
    }
}

#[test]
fn the_barrier_of_a_repair_is_needed_and_without_it_there_is_no_advice() {
    let (status, racy) = Folder::new().json(&["barriers", "launch.toml"]);
    assert_eq!((status, &racy["barriers"]), (1, &json!([])));
    let folder = Folder::repaired();
    let (status, clean) = folder.json(&["barriers", "launch.toml", "--html", "page.html"]);
    let [barrier] = &clean["barriers"].as_array().unwrap()[..] else { panic!("{clean}") };
    let read = |name| std::fs::read_to_string(folder.0.path().join(name)).unwrap();
    let line = read("kernel.ptx").lines().position(|line| line.contains("bar.sync")).unwrap() + 1;
    assert_eq!(
        (status, &barrier["status"], &barrier["file"]),
        (0, &json!("needed"), &json!("kernel.cu"))
    );
    assert_eq!(
        (&barrier["input_line"], &clean["launches"][0]["block"]),
        (&json!(line), &json!([64, 1, 1]))
    );
    assert!(read("page.html").contains("needed CTA barrier"));
}

#[test]
fn mutants_do_not_depend_on_jobs_or_shards_and_one_can_be_run_alone() {
    let folder = Folder::repaired();
    let mutants = |flags: &[&str]| {
        let (_, line) = folder.json(&[&["fuzz", "launch.toml"], flags].concat());
        line["mutants"].as_array().unwrap().clone()
    };
    let all = mutants(&["--jobs", "1"]);
    assert_eq!(mutants(&["--jobs", "3"]), all);
    assert_eq!(
        mutants(&["--shard", "2/2"]),
        Vec::from_iter(all.iter().skip(1).step_by(2).cloned())
    );
    assert_eq!(mutants(&["--mutant", &all[0]["seed"].to_string()]), all[..1]);
    assert_eq!(
        (&all[0]["mutations"][0]["kind"], &all[0]["result"]),
        (&json!("drop"), &json!("race"))
    );
}

#[test]
fn a_command_that_adds_no_barrier_fails_on_two_operations() {
    let (status, line) = Folder::new().json(&["fuzz", "--pass", "cat"]);
    let failure = &line["failure"];
    assert_eq!((status, &failure["kind"], &failure["operations"]), (1, &json!("race"), &json!(2)));
}

#[test]
fn a_command_that_gives_no_program_is_an_error() {
    for (command, problem) in [("true", "ended without an answer"), ("echo hello", "no program")] {
        let (status, text) = Folder::new().run(&["fuzz", "--pass", command]);
        assert!(status == 2 && text.contains(problem), "{text}");
    }
}
