use warpsift::Case;
use warpsift::audit::Status::{Needed, Redundant, TooStrong, Unreached};
use warpsift::audit::{Advice, Status, audit};
use warpsift::sim::{Hazard, Options};

use crate::{LLVM_SWAP, cases, library_case, scenario};

fn advice(case: &Case) -> Vec<Advice> {
    audit(case, &Options::default()).unwrap().1.barriers
}

fn statuses(text: &str) -> Vec<Status> {
    advice(&scenario(text)).iter().map(|advice| advice.status).collect()
}

/// The advice for the line that holds this text.
fn advice_at(case: &Case, text: &str) -> Advice {
    let source = case.program().unwrap().sources.files[0].text.clone().unwrap();
    let line = source.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
    advice(case).into_iter().find(|advice| advice.line == line).unwrap()
}

/// Each thread reads what the thread this far away wrote.
fn swap(distance: u32, between: &str) -> String {
    format!(
        "kernel swap grid 2 block 64 cluster 2 {{
            shared cells: i32[64]
            cells[tid] = 1
            {between}
            assert cells[tid ^ {distance}] == 1
        }}"
    )
}

#[test]
fn the_nine_rows_of_the_triton_report_want_a_barrier_exactly_before_a_write() {
    let reads = ["reduction", "cas", "rmw", "poll", "scatter"].map(|first| (first, "read"));
    let writes = ["cas", "rmw", "poll", "scatter"].map(|first| (first, "write"));
    for (first, next) in reads.into_iter().chain(writes) {
        let case =
            library_case("triton-11401", &format!("first={first}, next={next}, slot=cluster"));
        let advice = advice_at(&case, "added:");
        let hazard = advice.prevents.and_then(|finding| finding.hazard);
        let wanted = if next == "write" { (Needed, Some(Hazard::War)) } else { (Redundant, None) };
        assert_eq!((advice.status, hazard), wanted, "{first} then {next}");
    }
}

#[test]
fn the_barriers_that_other_reports_call_redundant_are_so() {
    let rows = [
        ("iree-23451", "case=two adjacent gpu.barriers", "second:", Redundant),
        ("iree-22669", "outer=1, fixed=true", "added:", Redundant),
        ("iree-22669", "outer=2, fixed=true", "added:", Needed),
        ("triton-fb-3547", "added=also_before_atomic", "spare:", Redundant),
        ("triton-fb-3547", "added=also_before_atomic", "fix:", Needed),
    ];
    for (name, settings, label, status) in rows {
        assert_eq!(
            advice_at(&library_case(name, settings), label).status,
            status,
            "{name} {label}"
        );
    }
}

#[test]
fn of_two_barriers_that_cover_for_each_other_only_the_wider_or_later_is_redundant() {
    assert_eq!(statuses(&swap(32, "barrier cta\nbarrier cta")), [Needed, Redundant]);
    assert_eq!(statuses(&swap(32, "barrier cluster\nbarrier cta")), [Redundant, Needed]);
}

#[test]
fn a_barrier_that_is_too_strong_names_the_weakest_that_suffices() {
    let suffices =
        |distance, barrier| advice(&scenario(&swap(distance, barrier))).remove(0).suffices;
    assert_eq!(suffices(32, "barrier cluster").as_deref(), Some("CTA barrier"));
    assert_eq!(suffices(1, "barrier cluster").as_deref(), Some("warp barrier"));
    assert_eq!(suffices(32, "barrier cta"), None);
}

#[test]
fn the_halves_of_a_split_barrier_are_one() {
    let split = "barrier cluster arrive\nbarrier cluster wait";
    assert_eq!(statuses(&swap(0, split)), [Redundant]);
    assert_eq!(statuses(&swap(32, split)), [TooStrong]);
}

#[test]
fn a_barrier_that_no_run_reaches_is_not_called_redundant() {
    assert_eq!(statuses(&swap(0, "if cta > 5 { barrier cta }")), [Unreached]);
}

#[test]
fn a_case_with_a_race_gets_no_advice() {
    assert_eq!(statuses(&swap(32, "barrier warp")), []);
}

#[test]
fn a_fence_is_narrowed_to_the_scope_that_holds_both_threads() {
    let message = "global data: i32\nglobal flag: i32
        kernel message grid 2 block 1 {
            if cta == 0 { data = 1; fence acq_rel system; store(flag, 1, relaxed) }
            if cta == 1 { spin until load(flag, relaxed) == 1; fence acq_rel; assert data == 1 }
        }";
    let advice = advice(&scenario(message));
    assert_eq!(advice[0].suffices.as_deref(), Some("device fence"));
    assert_eq!(advice[1].status, Needed);
}

#[test]
fn waits_commits_and_proxy_fences_are_audited_too() {
    let text = "global x: i32[32] = iota\nglobal y: i32[32]
        kernel copy block 32 {
            shared tile: i32[32]
            copy_async(tile[tid], x[tid])
            wait_all()
            wait_all()
            tile[tid] += 1
            fence proxy
            barrier warp
            fence device
            if tid == 0 { copy_bulk(y, tile); commit_group(bulk); wait_group(0, bulk) }
        }";
    assert_eq!(statuses(text), [Needed, Redundant, Needed, Needed, Redundant, Needed, Needed]);
}

#[test]
fn the_fences_of_tensor_memory_are_judged_only_where_they_are_checked() {
    let text = "target sm_100
        kernel copy block 32 {
            shared base: u32
            shared tile: f32[512]
            shared done: mbarrier
            for i in 0..16 { tile[32 * i + lane] = 1 }
            if lane == 0 { mbarrier_init(done, 1) }
            tmem_alloc(base, 32)
            barrier warp
            if lane == 0 { fence proxy; tmem_copy(base, tile) }
            if lane == 0 { tmem_commit(done) }
            wait(done, 0)
            fence tmem acquire
            assert tmem_load(base) == 1
            tmem_wait(loads)
            fence tmem release // spare
            tmem_free(base, 32)
        }";
    assert_eq!(advice_at(&scenario(text), "tmem_commit").status, Needed);
    assert_eq!(advice_at(&scenario(text), "spare").status, Needed);
    let mut options = Options::default();
    options.note_policy.denied.push(warpsift::ir::NoteClass::UnfencedTensor);
    let advice = audit(&scenario(text), &options).unwrap().1.barriers;
    let fences = advice.iter().filter(|it| it.what == "tensor memory fence");
    assert_eq!(Vec::from_iter(fences.map(|it| it.status)), [Needed, Redundant]);
}

#[test]
fn a_proxy_fence_that_publishes_a_new_mbarrier_is_never_called_redundant() {
    let after = |first: &str| {
        statuses(&format!(
            "kernel k block 1 {{ shared m: mbarrier; shared x: i32; {first}; fence proxy }}"
        ))
    };
    assert_eq!([after("mbarrier_init(m, 1)"), after("x = 1")], [[Needed], [Redundant]]);
}

#[test]
fn a_barrier_is_needed_if_only_an_idiom_would_stand_in_for_it() {
    let equal_stores = |before: &str| {
        let text = format!(
            "global x: i32[64]\nglobal flag: i32
            kernel twice block 64 {{
                {before}
                x[tid] = 1
                barrier cta
                x[tid ^ 32] = 1
            }}"
        );
        advice(&scenario(&text)).remove(0)
    };
    // The second has a note of the same class already.
    for advice in [equal_stores(""), equal_stores("flag = 1")] {
        assert_eq!(advice.status, Needed);
        assert!(advice.reason.unwrap().contains("equal-stores"));
    }
}

#[test]
fn a_barrier_between_atomics_is_needed_if_their_order_decides_the_result() {
    let atomics = |second: &str| {
        statuses(&format!(
            "global x: i32
            kernel update block 64 {{
                if tid == 0 {{ atomic_add(x, 1) }}
                barrier cta
                if tid == 32 {{ {second}(x, 5) }}
            }}"
        ))
    };
    assert_eq!([atomics("atomic_xchg"), atomics("atomic_add")], [[Needed], [Redundant]]);
}

#[test]
fn a_bare_barrier_and_its_two_fences_are_one_in_llvm_ir() {
    let barrier = "  fence syncscope(\"workgroup\") release\n  call void @llvm.amdgcn.s.barrier()\n  \
        fence syncscope(\"workgroup\") acquire\n";
    let text = LLVM_SWAP.replace("; BETWEEN\n", &barrier.repeat(2))
        + "declare void @llvm.amdgcn.s.barrier()\n";
    let advice = advice(&cases("swap.ll", &text)[0]);
    let rows =
        Vec::from_iter(advice.into_iter().map(|it| (it.input_line, it.input_lines, it.status)));
    assert_eq!(rows, [(9, vec![8, 9, 10], Needed), (12, vec![11, 12, 13], Redundant)]);
}

#[test]
fn each_needed_barrier_has_a_witness_however_small_its_share_of_the_budget() {
    let round = "s[tid] = x\n barrier\n x += s[tid ^ 33]\n barrier\n";
    let body = format!("shared s: u32[64]\n let x: u32 = tid\n {}", round.repeat(3));
    let case = scenario(&format!("kernel k block 64 {{\n {body} s[tid] = x\n}}"));
    let options = Options { witness_budget: 0, ..Options::default() };
    let barriers = audit(&case, &options).unwrap().1.barriers;
    let findings = Vec::from_iter(barriers.into_iter().filter_map(|advice| advice.prevents));
    let hazards = Vec::from_iter(findings.iter().filter_map(|finding| finding.hazard));
    assert_eq!(hazards, [Hazard::Raw, Hazard::War].repeat(3));
    assert!(
        findings.iter().all(|it| !it.witness.as_ref().unwrap().summary.contains("not compared"))
    );
}
