//! The help that a report prints is applied, and its finding is then gone.

use std::path::Path;

use warpsift::repair::with_fix;
use warpsift::sim::{Finding, Kind, Options, Report, TextEdit};
use warpsift::{Case, Input, Loader};

use crate::{scenario, skip};

fn diagnosed(case: &Case) -> Option<Report> {
    case.clone().diagnose(&Options::default()).result.ok()
}

/// By the lines and columns that JSON and SARIF give.
fn edited(text: &str, edits: &[TextEdit]) -> String {
    let offset = |line: u32, column: u32| {
        let lines = text.split_inclusive('\n').take(line as usize - 1);
        let start: usize = lines.map(str::len).sum();
        start + text[start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
    };
    let mut edited = text.to_owned();
    for edit in edits.iter().rev() {
        let start = offset(edit.location.line, edit.location.column);
        edited.replace_range(start..offset(edit.end_line, edit.end_column), &edit.text);
    }
    edited
}

fn edits_of(finding: &Finding) -> Option<&[TextEdit]> {
    Some(&finding.fix.as_ref()?.edits[..]).filter(|edits| !edits.is_empty())
}

#[derive(Debug, Default)]
struct Tally {
    findings: usize,
    helped: usize,
    /// Of those helped, by an edit of the source that was then read or compiled afresh.
    in_source: usize,
    failures: Vec<String>,
}

impl Tally {
    /// `reload` gives the case with edits of its source, if it can.
    fn add(&mut self, case: &Case, reload: impl Fn(&[TextEdit]) -> Option<Case>) {
        let Some(before) = diagnosed(case) else { return };
        self.findings += before.all_findings().count();
        for cause in &before.findings {
            let Some(help) = &cause.help else { continue };
            let (cured, reloaded) = (1 + cause.effects.len(), edits_of(cause).and_then(&reload));
            self.helped += cured;
            self.in_source += cured * usize::from(reloaded.is_some());
            let mut fixed = reloaded.unwrap_or_else(|| with_fix(case, cause).unwrap());
            let mut after = fixed.check(&Options::default()).result.unwrap();
            // Code that was not compiled again keeps what its compiler made of a false promise.
            after
                .findings
                .retain(|it| (cause.kind, it.kind) != (Kind::Restrict, Kind::WrongOutput));
            let is_left = |it: &Finding| after.findings.iter().any(|new| new.id == it.id);
            // An edit of a finding's own line would give it another id, so they are counted too.
            if cause.with_effects().any(is_left)
                || after.findings.len() + cured > before.all_findings().count()
            {
                self.failures
                    .push(format!("{} [{}]: {help}", case.heading.file, case.heading.name));
            }
        }
    }

    fn add_scenario(&mut self, path: &str, text: &str) {
        let load = |text: &str| Loader::default().load_text(&Input::new(path, text)).unwrap();
        for (index, case) in load(text).iter().enumerate() {
            self.add(case, |edits| Some(load(&edited(text, edits)).swap_remove(index)));
        }
    }

    fn assert_share(&self, percent: usize) {
        println!("{self:#?}");
        assert_eq!(self.failures, [""; 0]);
        assert!(self.findings > 0 && 100 * self.helped >= percent * self.findings);
    }
}

#[test]
fn help_cures_the_findings_of_the_library_the_lessons_and_their_exercises() {
    let mut tally = Tally::default();
    for entry in warpsift_scenarios::all() {
        tally.add_scenario(entry.path, entry.text);
        if let Some(exercise) = warpsift_scenarios::Repair::find(&entry.path.replace(".sift", "")) {
            tally.add_scenario("exercise.sift", &exercise.faulty());
        }
    }
    tally.assert_share(88);
}

/// A copy of a kernel's folder whose launch file compiles the edited `kernel.cu`.
fn recompiled(folder: &Path, edits: &[TextEdit]) -> Option<Case> {
    let read = |name| std::fs::read_to_string(folder.join(name)).ok();
    let (ptx, source) = (read("kernel.ptx")?, read("kernel.cu")?);
    if !edits.iter().all(|edit| edit.location.file.ends_with("kernel.cu")) {
        return None;
    }
    let copy = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        std::fs::write(copy.path().join(file.file_name()), std::fs::read(file.path()).ok()?)
            .unwrap();
    }
    let target = ptx.lines().find_map(|line| line.strip_prefix(".target "))?.split(',').next()?;
    std::fs::write(copy.path().join("kernel.cu"), edited(&source, edits)).unwrap();
    let compiled = warpsift::nvcc::compile(&copy.path().join("kernel.cu"), target.trim()).unwrap();
    std::fs::write(copy.path().join("kernel.ptx"), &*compiled.text).unwrap();
    Loader::default().load(copy.path().join("launch.toml").to_str()?).unwrap().pop()
}

#[test]
#[ignore = "compiles each repaired CUDA kernel"]
fn help_cures_the_findings_of_the_corpus() {
    let nvcc = skip::unless_lacking(warpsift::nvcc::locate().ok(), "nvcc");
    let Some((corpus, _)) = skip::shared("kernels").zip(nvcc) else { return };
    let mut tally = Tally::default();
    for group in std::fs::read_dir(corpus).unwrap().map(|it| it.unwrap().path()) {
        let index = std::fs::read_to_string(group.join("index.tsv")).unwrap_or_default();
        for row in index.lines().skip(1).map(|line| Vec::from_iter(line.split('\t'))) {
            if row[2] != "clean" {
                let folder = group.join(row[0]);
                let cases = Loader::default().load(folder.join("launch.toml").to_str().unwrap());
                tally.add(&cases.unwrap()[0], |edits| recompiled(&folder, edits));
            }
        }
    }
    tally.assert_share(80);
    assert!(tally.in_source > tally.helped / 2);
}

fn only_finding(text: &str) -> Finding {
    let mut findings = diagnosed(&scenario(text)).unwrap().findings;
    assert_eq!(findings.len(), 1, "{findings:#?}");
    findings.remove(0)
}

#[test]
fn findings_that_one_change_cures_are_the_effects_of_one() {
    let finding = only_finding(
        "global out: i32[64]
        kernel swap block 64 {
            shared a: i32[64]
            shared b: i32[64]
            a[tid] = 1
            b[tid] = 2
            out[tid] = a[tid ^ 32]
            out[tid] += b[tid ^ 32]
        }",
    );
    assert_eq!(finding.help.as_deref(), Some("put `barrier cta` between lines 6 and 7"));
    assert_eq!(finding.effects.len(), 1);
    assert_eq!(finding.effects[0].help, None);
}

#[test]
fn findings_that_need_a_change_each_stay_apart() {
    let text = "kernel swap block 64 {
        shared a: i32[64]
        a[tid] = 1
        let x = a[tid ^ 32]
        barrier cta
        a[tid] = x
        assert a[tid ^ 1] == 1
    }";
    let findings = diagnosed(&scenario(text)).unwrap().findings;
    assert_eq!(
        Vec::from_iter(findings.iter().map(|it| it.help.as_deref().unwrap())),
        ["put `barrier cta` between lines 3 and 4", "put `barrier warp` between lines 6 and 7"]
    );
}

#[test]
fn with_no_cure_there_is_no_help_but_what_is_missing() {
    let finding = only_finding("global x: i32\nkernel all block 64 {\nx = tid\n}");
    assert_eq!((finding.help, finding.fix), (None, None));
    assert!(finding.missing.unwrap().starts_with("one writer for each element"));
}

#[test]
fn a_barrier_that_is_there_is_not_asked_for_again() {
    let finding = only_finding(
        "global x: i32[64] = iota
        kernel stage block 64 {
            shared tile: i32[64]
            copy_async(tile[tid], x[tid])
            barrier cta
            assert tile[tid ^ 32] == tid ^ 32
        }",
    );
    assert_eq!(finding.help.as_deref(), Some("put `wait_all()` between lines 4 and 5"));
}

#[test]
fn a_wider_scope_comes_before_a_barrier() {
    let finding = only_finding(
        "global data: i32\nglobal flag: i32
        kernel message grid 2 block 1 cooperative {
            if cta == 0 {
                data = 1
                fence release cta
                store(flag, 1, relaxed)
            } else {
                spin until load(flag, acquire) == 1
                assert data == 1
            }
        }",
    );
    let edits = edits_of(&finding).unwrap();
    assert_eq!(
        Vec::from_iter(edits.iter().map(|it| (it.location.line, &*it.text))),
        [(6, "device")]
    );
}

#[test]
fn a_barrier_may_follow_a_return_that_some_threads_take() {
    let finding = only_finding(
        "kernel ragged block 128 {
            shared cells: i32[64]
            if tid >= 64 { exit }
            cells[tid] = 1
            assert cells[tid ^ 32] == 1
        }",
    );
    assert_eq!(finding.help.as_deref(), Some("put `barrier cta` between lines 4 and 5"));
}

#[test]
fn a_lost_write_gets_help() {
    let finding = only_finding(
        "global count: i32
        kernel tally block 64 {
            if tid == 0 { store(count, 0, volatile) }
            atomic_add(count, 1)
        }",
    );
    assert_eq!(finding.kind, Kind::LostWrite);
    assert_eq!(finding.help.as_deref(), Some("put `barrier cta` between lines 3 and 4"));
}

#[test]
fn in_a_long_run_every_cause_has_a_witness_and_the_effects_of_a_sole_cause_have_none() {
    let findings = |last: &str| {
        let text = format!(
            "global out: i32[64]
            kernel swap block 64 {{
                shared a: i32[64]
                shared b: i32[64]
                for i in 0..6000 {{ out[tid] += i }}
                a[tid] = 1
                b[tid] = 2
                out[tid] += a[tid ^ 32]
                out[tid] += b[tid ^ 32]
                out[tid] += b[tid ^ 33]
                {last}
            }}"
        );
        diagnosed(&scenario(&text)).unwrap().findings
    };
    let [cause] = &findings("")[..] else { panic!("one barrier cures all") };
    assert!(cause.witness.is_some() && cause.help.is_some() && cause.effects.len() == 2);
    assert!(cause.effects.iter().all(|it| it.witness.is_none() && it.hazard.is_none()));
    let causes = findings("barrier cta\na[tid] = 3\nout[tid] += a[tid ^ 32]");
    assert_eq!(causes.len(), 2);
    assert!(causes.iter().all(|it| it.witness.is_some() && it.help.is_some()));
}
