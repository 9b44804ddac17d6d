//! What the search covers, what the flags accept, and that neither depends on the host.

use serde_json::{Value, json};
use warpsift::Loader;
use warpsift::sim::{Coverage, Options, Search};

use crate::folder::Folder;

/// CTAs that draw their tickets out of turn race on `out[0]`.
const TICKETS: &str = "
global next: i32
global out: i32[4]
kernel draw grid 3 block 32 {
    if tid == 0 {
        let ticket = atomic_add(next, 1)
        if ticket != cta { out[0] = cta + 1 }
    }
}
";

/// The race is on line 5.
const RACE: &str = "
global last: i32
global out: i32[64]
kernel fill grid 1 block 64 {
    last = tid
    out[tid] = 1
}
";

const EQUAL_STORES: &str = "
global found: i32
kernel find grid 1 block 64 {
    if tid == 0 { found = 1 }
    if tid == 32 { found = 1 }
}
";

fn folder_with(scenario: &str) -> Folder {
    let folder = Folder::new();
    folder.write("case.sift", scenario);
    folder
}

fn check(scenario: &str, flags: &str) -> (i32, Value) {
    folder_with(scenario).json(format!("check case.sift {flags}").trim_end())
}

/// One field of each entry of a list in the report.
fn each(report: &Value, list: &str, field: &str) -> Value {
    report[list].as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn a_search_gives_the_same_bytes_for_any_jobs_or_simd_level() {
    let folder = folder_with(TICKETS);
    for search in ["--seed 7", "--schedules 1000", "--exhaustive"] {
        let run = |host: &str| folder.run(&format!("check case.sift {search} {host}"));
        let first = run("--jobs 1");
        assert_eq!(first.status, 1, "{first:?}");
        for host in ["--jobs 1", "--jobs 2", "--jobs 5", "--simd baseline", "--no-sieve"] {
            assert_eq!(run(host), first, "{search} {host}");
        }
    }
}

#[test]
fn schedules_that_run_ahead_on_other_threads_change_nothing() {
    // Enough work for several threads, and a race that only some schedules teach.
    let busy = TICKETS.replace("grid 3", "grid 300").replace("!= cta", "== 7 * cta + 1");
    let folder = folder_with(&busy.replace("{ out[0] =", "{ out[1] = out[0]\n out[0] ="));
    for search in ["--seed 3", "--schedules 100", "--schedules 400"] {
        let run = |host: &str| folder.run(&format!("check case.sift {search} {host}"));
        let first = run("--jobs 1");
        assert_eq!(first.status, 1, "{first:?}");
        for host in ["--jobs 2", "--jobs 7", "--jobs 3 --no-sieve"] {
            assert_eq!(run(host), first, "{search} {host}");
        }
    }
}

/// Three CTAs draw three tickets each, in 9! / 3!^3 orders. Each order leaves other masks.
const DRAWS: &str = "
global next: i32
global mask: i32[3]
global last: i32
kernel draw grid 3 {
    let own = 0
    for i in 0..3 { own |= 1 << atomic_add(next, 1, acq_rel) }
    mask[cta] = own
    // More
}
";
const ORDERS_OF_DRAWS: usize = 1680;

#[test]
fn an_exhaustive_search_that_is_split_runs_each_order_once() {
    let cases = Loader::default().load(folder_with(DRAWS).path("case.sift").to_str().unwrap());
    let case = cases.unwrap().remove(0);
    for jobs in [1, 5] {
        let options =
            Options { search: Search::Exhaustive, jobs, observed: vec![1], ..Options::default() };
        let report = case.clone().check(&options).result.unwrap();
        assert_eq!(report.coverage, Coverage::All);
        assert_eq!([report.schedules as usize, report.outcomes.len()], [ORDERS_OF_DRAWS; 2]);
    }
}

#[test]
fn an_exhaustive_search_that_is_split_is_the_same_for_any_jobs() {
    // Two CTAs race in just one of the orders.
    let racy =
        DRAWS.replace("// More", "if cta < 2 && own == 0b100100100 >> cta { last = cta + 1 }");
    for (scenario, limit, status) in [(&racy[..], 1_000_000, 1), (DRAWS, 10_000, 3)] {
        let flags = format!("--exhaustive --step-limit {limit}");
        let first = check(scenario, &format!("{flags} --jobs 1"));
        assert_eq!(first.0, status, "{first:?}");
        for jobs in [2, 7] {
            assert_eq!(check(scenario, &format!("{flags} --jobs {jobs}")), first, "{jobs}");
        }
    }
}

#[test]
fn a_race_that_one_schedule_misses_is_found_by_the_search() {
    let (status, one) = check(TICKETS, "--schedules 1");
    assert_eq!((status, &one["coverage"], &one["schedules"]), (0, &json!("sampled"), &json!(1)));
    assert_eq!(each(&check(TICKETS, "").1, "findings", "kind"), json!(["race"]));
}

#[test]
fn only_an_exhaustive_search_covers_all_orders_of_atomics() {
    let fixed = TICKETS.replace("out[0]", "out[ticket]");
    for (flags, coverage) in [("", "sampled"), ("--exhaustive", "all")] {
        let (status, report) = check(&fixed, flags);
        assert_eq!((status, &report["coverage"]), (0, &json!(coverage)));
    }
}

#[test]
fn no_search_covers_every_clock_reading_or_active_mask() {
    for value in ["clock()", "active_mask()"] {
        let scenario =
            format!("global out: i32[2]\nkernel k grid 1 block 2 {{ out[tid] = {value} }}");
        let (status, report) = check(&scenario, "--exhaustive");
        assert_eq!((status, &report["coverage"]), (0, &json!("sampled")), "{value}");
    }
}

#[test]
fn barriers_and_accesses_that_no_run_reached_are_listed() {
    let scenario = "global n: i32\nglobal out: i32[64]\nkernel k grid 1 block 64 {
        if n > 0 {
            barrier cta
            out[tid] = 1
        }
    }";
    let (status, report) = check(scenario, "");
    assert_eq!((status, each(&report, "unreached", "line")), (0, json!([5, 6])));
    assert_eq!(check(&scenario.replace("n > 0", "n == 0"), "").1["unreached"], json!([]));
}

#[test]
fn an_idiom_is_a_note_unless_its_class_is_denied() {
    for (flags, list, field) in [
        ("", "notes", "class"),
        ("--deny early-exit", "notes", "class"),
        ("--strict --allow equal-stores", "notes", "class"),
        ("--strict", "findings", "idiom"),
        ("--deny equal-stores", "findings", "idiom"),
    ] {
        let (status, report) = check(EQUAL_STORES, flags);
        assert_eq!(status, i32::from(list == "findings"), "{flags}");
        assert_eq!(each(&report, list, field), json!(["equal-stores"]), "{flags}");
    }
}

#[test]
fn an_allowed_race_does_not_hide_a_failed_assertion() {
    let kinds = |wanted: i32| {
        let scenario = RACE.replace("= 1\n", &format!("= 1\n    assert out[tid] == {wanted}\n"));
        each(&check(&scenario, "--allow race@case.sift:5").1, "findings", "kind")
    };
    assert_eq!([kinds(1), kinds(2)], [json!([]), json!(["assertion"])]);
}

#[test]
fn an_allowed_race_does_not_hide_a_wrong_output() {
    let folder = Folder::new();
    let racy = folder.read("racy.toml");
    folder.write("racy.toml", format!("{racy}[expect.out]\nfill = 1000"));
    let (status, report) = folder.json("check racy.toml --allow kernel.cu:7");
    assert_eq!(status, 1, "{report}");
    assert_eq!(each(&report, "notes", "class"), json!([null]));
}

#[test]
fn a_hang_that_more_ctas_do_not_end_has_no_note_on_residency() {
    let waiting = "global flag: i32\nkernel k grid 2 block 1 {
        if cta == 1 { store(flag, 1, release, device) }
        spin until load(flag, acquire, device) == 1
    }";
    let (status, report) = check(waiting, "");
    assert_eq!((status, each(&report, "notes", "class")), (0, json!(["co-residency"])));
    let (_, report) = check(&waiting.replace("flag, 1", "flag, 2"), "");
    assert_eq!(each(&report, "findings", "kind"), json!(["deadlock"]));
    assert_eq!(report["notes"], json!([]));
}

#[test]
fn a_large_grid_is_left_after_a_race_unless_the_whole_is_asked_for() {
    let scenario = "global out: i32[20000]\nkernel k grid 20000 block 2 {
        out[cta] = tid + 1
        if cta == 19999 { out[cta + 1 + tid] = 1 }
    }";
    let (_, early) = check(scenario, "");
    assert_eq!(each(&early, "findings", "kind"), json!(["race"]));
    assert!(early["stopped"]["reason"].as_str().unwrap().contains("--whole-grid"));
    let (_, whole) = check(scenario, "--whole-grid");
    assert_eq!(each(&whole, "findings", "kind"), json!(["race", "out-of-bounds"]));
    assert_eq!(whole["stopped"], Value::Null);
}

#[test]
fn a_large_grid_is_never_left_before_the_race_that_its_first_reads_will_have() {
    for (ctas, writer) in [(63, 62), (64, 63), (64, 2), (64, 6), (64, 30), (1000, 999), (1000, 500)]
    {
        let scenario = format!(
            "global x: i32\nglobal out: i32[{ctas} * 32]\nkernel k grid {ctas} block 32 {{
                out[cta * 32 + tid] = x
                if cta == {writer} && tid == 0 {{ x = 1 }}
            }}"
        );
        let (status, report) = check(&scenario, "");
        assert_eq!((status, each(&report, "findings", "kind")), (1, json!(["race"])), "{report}");
    }
}

#[test]
fn a_string_that_printf_reads_can_race() {
    let ptx = r#".version 8.0
.target sm_90
.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.global .b8 format[3] = {37, 115, 0};
.entry say() {
    .shared .b16 text;
    .local .b64 list;
    .reg .b64 %d<3>;
    .reg .b32 %t;
    .reg .pred %p;
    mov.u32 %t, %tid.x;
    setp.eq.u32 %p, %t, 0;
    @%p st.shared.u16 [text], 97;
    // BARRIER
    setp.ne.u32 %p, %t, 40;
    @%p ret;
    cvta.shared.u64 %d0, text;
    st.local.u64 [list], %d0;
    cvta.global.u64 %d1, format;
    cvta.local.u64 %d2, list;
    {
    .param .b64 a; .param .b64 b; .param .b32 r;
    st.param.b64 [a], %d1;
    st.param.b64 [b], %d2;
    call (r), vprintf, (a, b);
    }
    ret;
}
"#;
    let folder = Folder::new();
    folder.write("say.ptx", ptx);
    let report = || folder.json("check say.ptx --grid 1 --block 64").1;
    assert_eq!(each(&report(), "findings", "kind"), json!(["race"]));
    folder.edit("say.ptx", "// BARRIER", "bar.sync 0;");
    assert_eq!([&report()["verdict"], &report()["printed"]], ["clean", "a"]);
}

#[test]
fn an_allowed_assertion_leaves_the_coverage_a_sample() {
    let scenario = RACE.replace("last = tid", "assert tid == 99");
    let (status, report) = check(&scenario, "--allow case.sift:5");
    assert_eq!((status, &report["coverage"]), (0, &json!("sampled")));
}

#[test]
fn a_lanes_atomic_does_not_observe_those_of_the_lanes_after_it() {
    let kinds = |between: &str| {
        let scenario = format!(
            "global count: i32\nglobal out: i32\nkernel k grid 1 block 32 {{
                atomic_add(count, 1)
                {between}
                if tid == 0 {{ out = count }}
            }}"
        );
        each(&check(&scenario, "").1, "findings", "kind")
    };
    assert_eq!([kinds(""), kinds("barrier warp")], [json!(["race"]), json!([])]);
}

#[test]
fn barriers_and_fuzz_keep_a_finding_that_came_before_the_time_limit() {
    let folder = Folder::new();
    let endless = "global x: i32\nglobal count: u64\nkernel k block 64 {
        x = tid
        let i: u64 = 0
        while i < 1 << 50 { i += 1; if tid == 0 { count = i } }
    }";
    folder.write("endless.sift", endless);
    for command in ["barriers", "fuzz"] {
        let run = folder.run(&format!("{command} endless.sift --time-limit 1"));
        assert!(run.status == 1 && run.stdout.contains("error[race]"), "{run:?}");
    }
}

#[test]
fn a_cuda_source_past_the_size_limit_is_refused_before_it_is_compiled() {
    let folder = Folder::new();
    std::fs::File::create(folder.path("huge.cu")).unwrap().set_len(257 << 20).unwrap();
    let run = folder.run("check huge.cu");
    assert!(run.status == 2 && run.stderr.contains("limit of 256 MiB"), "{run:?}");
}
