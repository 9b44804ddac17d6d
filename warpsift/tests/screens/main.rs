//! The precise pass watches memory less closely where it can. No report may depend on that.

mod random;

use warpsift::Loader;
use warpsift_readers::Input;
use warpsift_sim::{Coverage, Kind, Options, Report, Search};

/// The report, which must be the same with and without screens, as must the buffers.
#[track_caller]
fn report_of(source: &str, schedules: u64, witnesses: bool) -> Report {
    let [screened, shadowed] = [true, false].map(|screens| {
        let cases = Loader::default().load_text(&Input::new("test.sift", source));
        let mut case = cases.unwrap_or_else(|error| panic!("{error:?}\n{source}")).remove(0);
        let search = Search::Schedules(schedules);
        let options = Options { sieve: false, screens, search, witnesses, ..Options::default() };
        let report = case.check(&options).result.unwrap();
        (report, Vec::from_iter(case.job.buffers.into_iter().map(|buffer| buffer.bytes)))
    });
    assert_eq!(format!("{:#?}", screened.0), format!("{:#?}", shadowed.0), "{source}");
    assert!(screened.1 == shadowed.1, "{source}");
    screened.0
}

/// The source is clean when `bug` is false, and has a race when it is true.
#[track_caller]
fn twins(source: &str) {
    let kinds = |bug| {
        let report = report_of(&format!("option bug = {bug}\n{source}"), 2, false);
        report.findings.first().map(|finding| finding.kind)
    };
    assert_eq!([kinds(false), kinds(true)], [None, Some(Kind::Race)]);
}

#[test]
fn a_race_on_a_line_that_was_forgotten_is_found() {
    twins(
        "global flags: u32[100000]
        kernel k grid 1000 block 100 {
            store(flags[100 * cta + tid], 1, relaxed)
            if bug && cta == 999 && tid == 0 { flags[0] = 2 }
        }",
    );
}

#[test]
fn a_race_is_found_after_the_times_in_tags_have_wrapped() {
    twins(
        "kernel k block 33 {
            shared s: u32[33]
            for round in 0..90000 {
                s[tid] = round
                barrier cta
                assert s[32 - tid] == round
                barrier cta when !bug || round != 89998
            }
        }",
    );
}

#[test]
fn a_write_must_follow_the_reads_of_other_ctas() {
    twins(
        "target sm_90
        kernel k grid 2 cluster 2 block 64 {
            shared s: u32[64]
            s[tid] = 1
            barrier cluster
            assert s@(rank ^ 1)[0] == 1
            if bug { barrier cta } else { barrier cluster }
            s[tid] = 2
            barrier cluster
        }",
    );
}

#[test]
fn a_second_schedule_that_runs_beside_the_first_changes_no_report() {
    let source = "global count: u32
        global tickets: u32[256]
        kernel k grid 256 block 128 { if tid == 0 { tickets[cta] = atomic_add(count, 1, acq_rel) } }
        ";
    let [alone, beside] = [1, 2].map(|jobs| {
        let mut case =
            Loader::default().load_text(&Input::new("test.sift", source)).unwrap().remove(0);
        let options = Options { jobs, search: Search::Schedules(3), ..Options::default() };
        let report = case.check(&options).result.unwrap();
        assert_eq!(report.coverage, Coverage::Sampled);
        (format!("{report:?}"), Vec::from_iter(case.job.buffers.into_iter().map(|it| it.bytes)))
    });
    assert_eq!(alone, beside);
}

#[test]
fn float_atomics_depend_on_the_schedule_only_where_they_contend() {
    let coverage = |index: &str| {
        let kernel = format!("for i in 0..2 {{ atomic_add(sums[{index}], 0.5) }}");
        let source = format!("global sums: f32[128]\nkernel k grid 2 block 64 {{ {kernel} }}");
        report_of(&source, 2, false).coverage
    };
    let indices = ["64 * cta + tid", "tid", "64 * cta + tid / 2"];
    assert_eq!(indices.map(coverage), [Coverage::All, Coverage::Sampled, Coverage::Sampled]);
}
