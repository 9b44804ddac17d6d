//! Faults that the fast pass must leave to the precise one, even in a launch that counts as large.

use warpsift_sim::{Kind, Options};

use crate::case_of;

/// With either pass, the source is clean unless `bug` is true, and then has this finding.
#[track_caller]
fn found_by_both(kind: Kind, source: &str) {
    found_within(0, kind, source);
}

/// `budget` is that of the check with the fast pass.
#[track_caller]
fn found_within(budget: u64, kind: Kind, source: &str) {
    for (bug, sieve) in [(false, true), (false, false), (true, true), (true, false)] {
        let mut case = case_of(&format!("option bug = {bug}\n{source}"));
        let budget = if sieve { budget } else { Options::default().budget };
        let report = case.check(&Options { sieve, budget, ..Options::default() }).result.unwrap();
        let kinds = Vec::from_iter(report.findings.iter().map(|finding| finding.kind));
        let is_right = if bug { kinds.contains(&kind) } else { kinds.is_empty() };
        assert!(is_right, "bug = {bug}, sieve = {sieve}: {kinds:?}");
    }
}

#[test]
fn a_barrier_of_all_must_follow_a_smaller_phase_with_its_number() {
    for count in ["count=128", ""] {
        let source = format!(
            "kernel k block 128 {{
                if warp < 2 {{ barrier cta id=1 count=64 }}
                if !bug {{ barrier cta }}
                barrier cta id=1 {count}
            }}"
        );
        found_within(Options::default().budget, Kind::BarrierMisuse, &source);
    }
}

#[test]
fn a_barrier_that_lacks_exited_threads_must_exist() {
    let source = "kernel k block 64 {
        if warp == 1 { exit }
        barrier cta id=(15 + i32(bug) + cta)
    }";
    found_by_both(Kind::BarrierMisuse, source);
}

#[test]
fn a_warp_arrives_once_at_the_barrier_of_its_cluster() {
    let source = "kernel k grid 2 cluster 2 block 32 {
        barrier cluster arrive
        if !bug { barrier cluster wait }
        barrier cluster
    }";
    found_by_both(Kind::BarrierMisuse, source);
}

#[test]
fn a_narrow_atomic_must_hold_all_who_came_before_it() {
    let source = "global x: u32
    kernel k grid 2 cluster 2 block 1 {
        atomic_add(x, 1, cluster)
        barrier cluster relaxed
        if cta == 0 && bug { atomic_add(x, 1, cta) }
    }";
    found_by_both(Kind::Race, source);
}

#[test]
fn on_amd_a_relaxed_atomic_orders_no_earlier_one() {
    let source = "target gfx942
    global x: u32
    kernel k grid 8 block 1 {
        if atomic_add(x, 1) == 7 { if bug { x = 0 } else { store(x, 0, relaxed) } }
    }";
    found_by_both(Kind::Race, source);
}

#[test]
fn in_lockstep_a_spinning_lane_holds_up_the_owner_of_a_lock() {
    let source = "target gfx942
    global lock: u32
    kernel k block 128 {
        if lane <= i32(bug) {
            spin until atomic_cas(lock, 0, 1, acquire) == 0
            store(lock, 0, release)
        }
    }";
    found_by_both(Kind::Deadlock, source);
}

#[test]
fn a_copy_passes_on_none_of_the_order_that_it_follows() {
    let source = "global input: u32[32]
    global out: u32[32]
    kernel k block 64 {
        shared s: u32[32]
        shared m: mbarrier
        if tid == 0 { mbarrier_init(m, 1) }
        if warp == 0 { s[lane] = 1 }
        fence proxy
        barrier cta
        if tid == 0 {
            copy_bulk(out, s); commit_group(bulk); wait_group(0, bulk)
            if bug { arrive(m, relaxed, expect_tx=128) } else { arrive(m, expect_tx=128) }
            copy_bulk(s, input, mbarrier=m)
        }
        if warp == 1 { wait(m, 0); s[lane] = 2 }
    }";
    found_by_both(Kind::Race, source);
}

#[test]
fn a_copy_over_a_flag_ends_its_release() {
    let source = "global input: u32[4] = 1
    global out: u32
    kernel k block 64 {
        shared flags: u32[4]
        shared data: u32
        shared m: mbarrier
        if tid == 0 { mbarrier_init(m, 1) }
        barrier cta
        if tid == 0 {
            data = 1
            store(flags[0], 2, release, cta)
            fence proxy
            if bug { arrive(m, relaxed, expect_tx=16) } else { arrive(m, expect_tx=16) }
            copy_bulk(flags, input, mbarrier=m)
        }
        if tid == 32 { wait(m, 0); spin until load(flags[0], acquire, cta) == 1; out = data }
    }";
    found_by_both(Kind::Race, source);
}

#[test]
fn a_test_that_passes_only_while_warps_keep_in_step_is_tried_in_the_precise_pass() {
    let source = "global out: u32[100][64]
    kernel k grid 100 block 64 {
        shared s: u32[64]
        shared m: mbarrier
        if tid == 0 { mbarrier_init(m, 64) }
        barrier cta
        s[tid] = tid
        arrive(m)
        if bug && cta == 99 { try_wait(m, 0) } else { wait(m, 0) }
        out[cta][tid] = s[63 - tid]
    }";
    found_by_both(Kind::Race, source);
}

#[test]
fn warps_that_can_take_the_place_of_others_at_a_barrier_are_tried_in_the_precise_pass() {
    let source = "global out: u32[100][32]
    kernel k grid 100 block 128 {
        shared s: u32[32]
        s[lane] = 0 when warp == 0
        barrier cta
        for round in 0..3 {
            if warp == 1 {
                if round > 0 { barrier cta id=2 count=64 }
                s[lane] = u32(round)
                barrier cta arrive id=1 count=64
            } else if warp == 0 {
                barrier cta id=1 count=64
                out[cta][lane] += s[31 - lane]
                if round < 2 { barrier cta arrive id=2 count=64 }
            } else if bug && cta == 99 {
                barrier cta id=1 count=64
            }
        }
    }";
    found_by_both(Kind::Race, source);
}

#[test]
fn the_retry_of_a_look_back_is_reached() {
    let source = "global status: u32[40]
    kernel k grid 40 block 1 {
        let v = u32(cta)
        for i in 0..3000 { v = 3 * v + 1 }
        fence seq_cst cta
        store(status[cta], v | 1, relaxed)
        if cta > 0 {
            let seen = load(status[cta - 1], relaxed)
            while seen == 0 {
                if bug { seen = load(status[cta - 1], relaxed, cta) } else { seen = load(status[cta - 1], relaxed) }
            }
        }
    }";
    found_by_both(Kind::Race, source);
}

#[test]
fn a_race_that_needs_the_last_warp_first_is_found() {
    let source = "kernel k grid 80 block 64 {
        shared sum: u32
        shared lock: u32
        if tid == 0 { lock = 0; sum = 0 }
        barrier cta
        if bug && tid == 0 { sum = 1 }
        if lane == 0 {
            spin until atomic_cas(lock, 0, 1, acquire, cta) == 0
            sum += 1
            store(lock, 0, release, cta)
        }
    }";
    found_by_both(Kind::Race, source);
}
