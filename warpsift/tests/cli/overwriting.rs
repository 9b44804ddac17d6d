//! Which files a command replaces, and which it never does.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::fs::XattrFlags;

use crate::folder::Folder;
use crate::skip::unless_lacking;

/// Each way to write a report, up to the file's name. `INPUT` is `racy` or `launch`.
const WRITERS: [&str; 17] = [
    "check INPUT.toml -o",
    "check INPUT.toml launch.toml -o",
    "check INPUT.toml --format json -o",
    "check INPUT.toml --format sarif -o",
    "check INPUT.toml --shard 1/2 -o",
    "check INPUT.toml --html",
    "litmus INPUT.litmus --svg",
    "litmus INPUT.litmus --html",
    "litmus INPUT.litmus --format json -o",
    "merge INPUT.json -o",
    // Only a stamp tells these from a user's file.
    "litmus INPUT.litmus -o",
    "dump INPUT.toml -o",
    "barriers INPUT.toml -o",
    "fuzz INPUT.toml --mutants 1 -o",
    "test INPUT.sift -o",
    "run true --format json -o",
    "barriers INPUT.toml --fix -o",
];
const KNOWN_BY_FORM: usize = 10;

fn folder() -> Folder {
    let folder = Folder::new();
    for (input, value) in [("racy", 1), ("launch", 2)] {
        let test = format!("PTX t {{}}\nP0@cta 0,gpu 0;\nst.weak x, {value};\nexists x == {value}");
        folder.write(&format!("{input}.litmus"), test);
        let scenario = format!("global x: i32\nkernel k grid 1 block 1 {{ x = {value} }}");
        folder.write(&format!("{input}.sift"), scenario + "\nexpect clean");
        folder.run(&format!("check {input}.toml --shard 1/1 -o {input}.json"));
    }
    folder
}

#[track_caller]
fn assert_kept(folder: &Folder, line: &str, name: &str) {
    let before = folder.read(name);
    let run = folder.run(&format!("{} {name}", line.replace("INPUT", "racy")));
    assert!(run.status == 2 && run.stderr.contains("would overwrite"), "{line} {name}: {run:?}");
    assert_eq!(folder.read(name), before, "{line} {name}");
}

/// Returns what the file then holds.
#[track_caller]
fn written(folder: &Folder, line: &str, input: &str, name: &str) -> String {
    let run = folder.run(&format!("{} {name}", line.replace("INPUT", input)));
    assert!(run.status < 2, "{line} {name}: {run:?}");
    folder.read(name)
}

#[test]
fn no_command_replaces_a_users_file_whatever_its_name_or_links() {
    let folder = folder();
    folder.write("Makefile", "all:\n");
    folder.write("report.json", r#"{"file": "mine"}"#);
    folder.write("other.sarif", r#"{"runs": [{"tool": {"driver": {"name": "other"}}}]}"#);
    folder.write("index.html", "<!doctype html>\n<html></html>");
    folder.write("quotes.cu", "int x;\n// launch.toml: clean under all schedules, for this input");
    symlink("Makefile", folder.path("soft")).unwrap();
    fs::hard_link(folder.path("kernel.cu"), folder.path("hard")).unwrap();
    let names = "racy.ptx kernel.cu report.json other.sarif index.html quotes.cu soft hard";
    for line in WRITERS {
        names.split(' ').for_each(|name| assert_kept(&folder, line, name));
    }
    let token = folder.json("check racy.toml").1["findings"][0]["replay"].clone();
    for flag in ["-o", "--html"] {
        assert_kept(
            &folder,
            &format!("replay racy.toml {} {flag}", token.as_str().unwrap()),
            "soft",
        );
    }
}

#[test]
fn every_command_replaces_its_own_earlier_output_unless_that_was_edited() {
    let folder = folder();
    let probe =
        rustix::fs::setxattr(folder.path("racy.ptx"), "user.probe", b"", XattrFlags::empty());
    let has_stamps = unless_lacking(probe.ok(), "extended attributes").is_some();
    let writers = if has_stamps { &WRITERS[..] } else { &WRITERS[..KNOWN_BY_FORM] };
    for (index, line) in writers.iter().enumerate() {
        let (name, fresh) = (format!("again-{index}"), format!("fresh-{index}"));
        written(&folder, line, "racy", &name);
        assert_eq!(
            written(&folder, line, "launch", &name),
            written(&folder, line, "launch", &fresh)
        );
        folder.write(&name, folder.read(&name) + "my remark\n");
        assert_kept(&folder, line, &name);
    }
}

#[test]
fn a_copy_of_a_usual_report_is_known_by_its_form() {
    let folder = folder();
    for (line, input) in
        WRITERS[..KNOWN_BY_FORM].iter().flat_map(|it| [(it, "racy"), (it, "launch")])
    {
        let report = written(&folder, line, input, "report");
        fs::remove_file(folder.path("report")).unwrap();
        folder.write("report", report);
        assert!(written(&folder, "dump INPUT.toml -o", input, "report").starts_with("// "));
    }
}

#[test]
fn a_report_that_was_annotated_or_made_read_only_is_kept() {
    let folder = folder();
    let report = written(&folder, WRITERS[0], "racy", "report");
    for remark in ["Ask about this one.", "    fixed on Monday"] {
        folder.write("annotated", report.replacen("\n\n", &format!("\n{remark}\n"), 1));
        assert_kept(&folder, WRITERS[0], "annotated");
    }
    folder.shell("chmod a-w report");
    assert_kept(&folder, "check launch.toml -o", "report");
}

#[test]
fn an_empty_file_is_filled_and_a_link_stays_a_link() {
    let folder = folder();
    folder.write("empty", "");
    for (link, target) in [("to-empty", "empty"), ("to-nothing", "nothing")] {
        symlink(target, folder.path(link)).unwrap();
        assert_eq!(written(&folder, WRITERS[0], "launch", link), folder.read(target));
        assert!(folder.path(link).is_symlink() && folder.read(target).contains("clean"));
    }
}

#[test]
fn an_output_that_has_become_an_input_is_kept() {
    let folder = folder();
    assert_kept(&folder, "merge racy.json -o", "./racy.json");
    written(&folder, "barriers INPUT.toml --fix -o", "racy", "fixed.ptx");
    folder.write("fixed.toml", folder.read("racy.toml").replace("racy.ptx", "fixed.ptx"));
    assert_kept(&folder, "barriers fixed.toml --fix -o", "fixed.ptx");
    assert_kept(&folder, "check racy.toml -o", "fixed.ptx");
    fs::rename(folder.path("fixed.ptx"), folder.path("mine.ptx")).unwrap();
    assert_kept(&folder, "barriers launch.toml --fix -o", "mine.ptx");
}

#[test]
fn a_report_may_go_in_a_folder_that_the_command_makes() {
    assert!(
        written(&Folder::new(), "check INPUT.toml --save new -o", "launch", "new/report")
            .contains("clean")
    );
}

#[test]
fn two_outputs_may_not_share_a_file() {
    let folder = folder();
    symlink("out", folder.path("link")).unwrap();
    for line in ["check racy.toml -o out --html link", "litmus racy.litmus --html ./out --svg out"]
    {
        let run = folder.run(line);
        assert!(run.status == 2 && run.stderr.contains("the same file"), "{run:?}");
    }
}

#[test]
fn a_stream_is_written_where_it_stands() {
    let folder = folder();
    let report = folder.run("check launch.toml").stdout;
    symlink("/dev/stdout", folder.path("link")).unwrap();
    for (name, number) in [
        ("/dev/stdout", 1),
        ("/dev/stderr", 2),
        ("/dev/fd/7", 7),
        ("/proc/self/fd/1", 1),
        ("link", 1),
    ] {
        folder.write("log", "earlier\n");
        let script = format!("\"$0\" check launch.toml -o {name}; echo later >&{number}");
        folder.shell(&format!("({script}) {number}>>log; ({script}) {number}>new"));
        assert_eq!(folder.read("log"), format!("earlier\n{report}later\n"));
        assert_eq!(folder.read("new"), format!("{report}later\n"));
    }
    assert_eq!(folder.run("check launch.toml -o /dev/null").status, 0);
}
