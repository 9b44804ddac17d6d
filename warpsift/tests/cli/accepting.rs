//! Baselines, and comments that accept a finding.

use crate::folder::Folder;

const SWAP: &str = "global out: i32[64]
kernel swap block 64 {
    shared a: i32[64]
    a[tid] = 1
    out[tid] = a[tid ^ 32]
}
";

fn with_baseline() -> Folder {
    let folder = Folder::new();
    folder.write("swap.sift", SWAP);
    let run = folder.run("check swap.sift racy.toml --write-baseline known.json");
    assert_eq!(run.status, 0, "{run:?}");
    assert!(run.stderr.contains("known.json now has 2 findings"), "{run:?}");
    folder
}

#[test]
fn a_baseline_lets_its_findings_pass_after_their_lines_have_moved() {
    let folder = with_baseline();
    folder.edit("swap.sift", "    a[tid] = 1", "    // Moved.\n\n\ta[tid]  =  1  // and respaced");
    folder.write("swap.sift", folder.read("swap.sift").replace('\n', "\r\n"));
    folder.write("kernel.cu", format!("\n{}", folder.read("kernel.cu")));
    let ptx = folder.read("racy.ptx");
    let moved = |ptx: String, line| ptx.replace(&format!("1 {line} "), &format!("1 {} ", line + 1));
    folder.write("racy.ptx", (2..=8).rev().fold(ptx, moved));
    assert_eq!(folder.json("check racy.toml").1["findings"][0]["accesses"][0]["line"], 6);
    assert_eq!(folder.run("check swap.sift racy.toml --baseline known.json").status, 0);
}

#[test]
fn a_new_finding_fails_even_if_its_lines_are_copies_of_a_known_one() {
    let folder = with_baseline();
    let again = "    barrier cta\n    a[tid] = 1\n    out[tid] = a[tid ^ 32]\n}";
    folder.edit("swap.sift", "\n}", &format!("\n{again}"));
    let (status, report) = folder.json("check swap.sift --baseline known.json");
    let findings = report["findings"].as_array().unwrap();
    assert_eq!((status, findings.len()), (1, 1));
    assert_eq!(findings[0]["accesses"][0]["line"], 7);
    assert_eq!(report["notes"][0]["waived"]["by"], "baseline");
}

#[test]
fn sarif_has_a_known_finding_as_suppressed_under_the_same_fingerprint() {
    let folder = with_baseline();
    let result = |flags: &str| {
        let run = folder.run(&format!("check racy.toml --format sarif{flags}"));
        serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["runs"][0]["results"][0]
            .take()
    };
    let (new, known) = (result(""), result(" --baseline known.json"));
    assert!(new["partialFingerprints"].is_object() && new["suppressions"].is_null());
    assert_eq!(new["partialFingerprints"], known["partialFingerprints"]);
    assert_eq!(known["suppressions"][0]["kind"], "external");
    let replacement = &new["fixes"][0]["artifactChanges"][0]["replacements"][0];
    assert_eq!(replacement["insertedContent"]["text"], "    __syncthreads();\n");
}

#[test]
fn a_baseline_replaces_only_a_baseline_and_only_after_a_whole_check() {
    let folder = with_baseline();
    let known = folder.read("known.json");
    assert_eq!(folder.run("check swap.sift absent.toml --write-baseline known.json").status, 2);
    assert_eq!(folder.read("known.json"), known);
    folder.write("mine.json", "{}");
    assert_eq!(folder.run("check swap.sift --write-baseline mine.json").status, 2);
    assert_eq!(folder.read("mine.json"), "{}");
    let run = folder.run("check swap.sift --baseline mine.json");
    assert!(run.status == 2 && run.stderr.contains("mine.json is no baseline"), "{run:?}");
    assert_eq!(folder.run("check swap.sift --write-baseline known.json").status, 0);
    assert_eq!(folder.run("check racy.toml --baseline known.json").status, 1);
}

#[test]
fn a_comment_accepts_the_kinds_that_it_names_on_its_line_or_the_next() {
    let folder = Folder::new();
    let status = |line: &str| {
        folder.write("swap.sift", SWAP.replace("    a[tid] = 1", line));
        folder.run("check swap.sift").status
    };
    assert_eq!(status("a[tid] = 1 // warpsift: allow(race) since any value will do"), 0);
    assert_eq!(status("// warpsift: allow(deadlock, race)\na[tid] = 1"), 0);
    assert_eq!(status("a[tid] = 1 // warpsift: allow(deadlock)"), 1);
    assert_eq!(status("// warpsift: allow(race)\n\na[tid] = 1"), 1);
    assert_eq!(status("let x = 1 // warpsift: allow(race)\na[tid] = x"), 1);
    folder.edit("kernel.cu", "= in[i];", "= in[i]; puts(\"// warpsift: allow(race)\");");
    assert_eq!(folder.run("check racy.toml").status, 1);
    folder.edit("kernel.cu", "= in[i];", "= in[i];  /* warpsift: allow(race) */");
    let (status, report) = folder.json("check racy.toml");
    assert_eq!((status, &report["notes"][0]["waived"]["by"]), (0, &"comment".into()));
}

#[test]
fn a_known_race_is_new_once_it_goes_the_other_way_round_too() {
    let folder = Folder::new();
    let status = |between: &str, after: &str, flags: &str| {
        let body = format!("a[tid] = i\n{between}\nout[tid] += a[tid ^ 33] + a[tid ^ 1]\n{after}");
        let kernel = format!("shared a: i32[64]\nfor i in 0..3 {{\n{body}\n}}");
        folder
            .write("loop.sift", format!("global out: i32[64]\nkernel k block 64 {{\n{kernel}\n}}"));
        folder.run(&format!("check loop.sift {flags} known.json")).status
    };
    let (write, read) = ("--write-baseline", "--baseline");
    assert_eq!(status("", "barrier cta", write), 0);
    assert_eq!(status("\n", "barrier cta", "--seed 7 --baseline"), 0);
    assert_eq!(status("", "", read), 1);
    assert_eq!(status("", "barrier warp", read), 1);
    assert_eq!(status("barrier cta", "", read), 1);
    assert_eq!(status("barrier warp", "barrier warp", write), 0);
    assert_eq!(status("barrier warp", "barrier cta", read), 0);
    assert_eq!(status("barrier warp", "", read), 1);
}

#[test]
fn an_accepted_finding_hides_none_of_another_kind_on_its_lines() {
    let folder = Folder::new();
    let write = |comment: &str| {
        let first = "if tid == 0 { d = 1; store(c, 0, volatile) }";
        let second = "if tid == 32 { out = d; atomic_add(c, 1) }";
        let globals = "global out: i32\nglobal d: i32\nglobal c: i32";
        let text = format!("{globals}\nkernel k block 64 {{\n{first} {comment}\n{second}\n}}");
        folder.write("two.sift", text);
    };
    write("// warpsift: allow(race)");
    let (status, report) = folder.json("check two.sift");
    assert_eq!((status, &report["findings"][0]["kind"]), (1, &"lost-write".into()));
    write("");
    assert!(folder.run("check two.sift --write-baseline known.json").stderr.contains("2 findings"));
    assert_eq!(folder.run("check two.sift --baseline known.json").status, 0);
}

#[test]
fn a_baseline_may_have_a_byte_order_mark_and_crlf_but_no_damage() {
    let folder = with_baseline();
    let known = folder.read("known.json");
    folder.write("known.json", format!("\u{feff}{}", known.replace('\n', "\r\n")));
    assert_eq!(folder.run("check swap.sift --baseline known.json").status, 0);
    folder.write("known.json", &known[..known.len() / 2]);
    assert_eq!(folder.run("check swap.sift --baseline known.json").status, 2);
}
