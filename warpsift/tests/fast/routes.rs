//! Which pass runs which clusters of a large launch, and that no verdict is the worse for it.

use warpsift_sim::{Coverage, Kind, Options, Report, Verdict};

use crate::{case_of, contents};

fn report(source: &str, options: &Options) -> Report {
    case_of(source).check(options).result.unwrap()
}

fn kinds(report: &Report) -> Vec<Kind> {
    report.findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn faults_of_different_kinds_in_far_apart_ctas_are_all_found() {
    let source = "global out: u32[500][32]
        kernel k grid 500 block 32 {
            shared s: u32[32]
            s[tid] = tid
            barrier cta when cta >= 10
            out[cta][tid] = s[31 - tid]
            if cta == 499 { view(out, u32)[500 * 32 + tid] = 1 }
        }";
    let found = report(source, &Options::default());
    assert_eq!((kinds(&found), found.stopped), (vec![Kind::Race, Kind::OutOfBounds], None));
}

#[test]
fn a_racy_grid_leaves_the_values_of_all_its_ctas() {
    let mut case = case_of(
        "global total: u32
        global out: u8[300]
        kernel k grid 300 block 64 {
            total += u32(tid)
            if tid == 0 { out[cta] = 1 }
        }",
    );
    assert_eq!(kinds(&case.check(&Options::default()).result.unwrap())[0], Kind::Race);
    assert_eq!(contents(&case)[1], [1; 300]);
}

#[test]
fn a_racy_grid_that_takes_tickets_is_not_run_whole_under_further_schedules() {
    let mut case = case_of(
        "global next: u32
        global out: u8[300][64]
        kernel k grid 300 block 64 {
            shared ticket: u32
            if tid == 0 { ticket = atomic_add(next, 1) }
            out[cta][tid] = u8(ticket < 300)
        }",
    );
    let found = case.check(&Options::default()).result.unwrap();
    assert_eq!((kinds(&found)[0], found.schedules), (Kind::Race, 1));
    assert_eq!(contents(&case)[0], 300u32.to_le_bytes());
}

#[test]
fn a_clean_sample_says_why_one_run_was_not_enough() {
    let reasons = |statement: &str| {
        let source = format!(
            "global next: u32\nglobal out: u32[2]\nkernel k grid 2 block 1 {{\n{statement}\n}}"
        );
        let reasons = report(&source, &Options::default()).extent.reasons;
        Vec::from_iter(reasons.into_iter().map(|it| (it.location.line, it.label)))
    };
    let expected = (4, "atomics or flags can run in another order".to_owned());
    assert_eq!(reasons("out[cta] = atomic_add(next, 1)"), [expected]);
    assert_eq!(reasons("atomic_add(next, 1)"), []);
}

#[test]
fn a_harmless_doubt_does_not_hide_a_race_in_a_later_cta() {
    let source = |last: u32| {
        format!(
            "global out: u32[200][32]
            kernel k grid 200 block 32 {{
                shared s: u32[32]
                s[tid] = tid
                if cta % 8 == 0 {{
                    let other = s[31 - tid]
                    if cta == {last} {{ out[cta][tid] = other }}
                }}
            }}"
        )
    };
    let verdicts = [199, 192].map(|last| report(&source(last), &Options::default()).verdict);
    assert_eq!(verdicts, [Verdict::Clean, Verdict::Findings]);
}

#[test]
fn a_launch_that_the_fast_pass_samples_still_sees_old_values() {
    let source = |fence: bool| {
        format!(
            "global wants: u32[2]
            global turn: u32
            global count: u32
            kernel k grid 2 block 1 {{
                store(wants[cta], 1, release)
                atomic_xchg(turn, u32(1 - cta), acq_rel) when {fence}
                store(turn, u32(1 - cta), release) when !{fence}
                spin until load(wants[1 - cta], acquire) == 0 || load(turn, acquire) == cta
                count += 1
                store(wants[cta], 0, release)
            }}"
        )
    };
    let options = Options { budget: 0, ..Options::default() };
    let [with, without] = [true, false].map(|fence| report(&source(fence), &options));
    assert_eq!((with.verdict, with.coverage), (Verdict::Clean, Coverage::Sampled));
    assert_eq!(kinds(&without)[0], Kind::Race);
}

#[test]
fn clusters_that_take_turns_leave_the_same_bytes_on_any_number_of_threads() {
    let source = "global next: u32
        global order: u32[400]
        kernel k grid 400 block 128 {
            let x = u32(tid)
            for i in 0..200 { x = x * 3 + u32(i) }
            if tid == 0 { order[atomic_add(next, 1)] = x + u32(cta) }
        }";
    let run = |jobs| {
        let mut case = case_of(source);
        let report = case.check(&Options { jobs, budget: 0, ..Options::default() }).result.unwrap();
        (report.verdict, contents(&case).concat())
    };
    assert_eq!(run(1).0, Verdict::Clean);
    assert!([2, 5].into_iter().all(|jobs| run(jobs) == run(1)));
}
