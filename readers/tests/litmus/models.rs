//! The built-in models, each rule beside the change that lifts it.

use warpsift_models::litmus::{Coverage, Question, Test};

use crate::{ask, holds, model, outcomes, ptx, read, table};

const STALE: &str = "exists (1:r0 == 1 /\\ 1:r1 == 0)";

fn message(release: &str, acquire: &str, cta: u32) -> Test {
    let (writer, reader) =
        (format!("st.weak x, 1; {release}"), format!("{acquire}; ld.weak r1, x"));
    ptx(&[(0, &writer), (cta, &reader)], STALE)
}

#[test]
fn a_release_publishes_only_within_its_scope() {
    for name in ["ptx", "ptx-v6.0", "ptx-v7.5", "amdgpu"] {
        let across = |scope: &str, cta| {
            message(&format!("st.release.{scope} f, 1"), "ld.acquire.gpu r0, f", cta)
        };
        assert_eq!(outcomes(&across("cta", 1), &model(name)), [[0, 0], [0, 1], [1, 0], [1, 1]]);
        assert_eq!(outcomes(&across("cta", 0), &model(name)), [[0, 0], [0, 1], [1, 1]]);
        assert_eq!(outcomes(&across("gpu", 1), &model(name)), [[0, 0], [0, 1], [1, 1]]);
    }
}

#[test]
fn a_cluster_scope_reaches_only_the_ctas_of_the_cluster() {
    let in_cluster = |cluster| {
        let writer = ("cta 0,cluster 0,gpu 0".to_owned(), "st.weak x, 1; st.release.cluster f, 1");
        let reader =
            (format!("cta 1,cluster {cluster},gpu 0"), "ld.acquire.cluster r0, f; ld.weak r1, x");
        holds(&table("PTX t {}", &[writer, reader], STALE), "ptx")
    };
    assert_eq!([in_cluster(0), in_cluster(1)], [false, true]);
}

#[test]
fn only_the_present_isa_lets_an_sc_fence_begin_a_release_pattern() {
    let test = message("fence.sc.gpu; st.relaxed.gpu f, 1", "ld.acquire.gpu r0, f", 1);
    assert_eq!(["ptx", "ptx-v7.5"].map(|name| holds(&test, name)), [false, true]);
}

#[test]
fn a_later_store_continues_a_release_in_ptx_and_not_on_amd() {
    let test = message("st.release.gpu f, 2; st.relaxed.gpu f, 1", "ld.acquire.gpu r0, f", 1);
    assert_eq!(["ptx", "amdgpu"].map(|name| holds(&test, name)), [false, true]);
}

#[test]
fn a_reduction_acquires_nothing() {
    let with = |update: &str| {
        let reader = format!("{update}; fence.acq_rel.gpu; ld.weak r1, x");
        let threads = [(0, "st.weak x, 1; st.release.gpu f, 1"), (1, &reader)];
        holds(&ptx(&threads, "exists (f == 2 /\\ 1:r1 == 0)"), "ptx")
    };
    assert!(with("red.relaxed.gpu.add f, 1"));
    assert!(!with("atom.relaxed.gpu.add r0, f, 1"));
}

#[test]
fn load_buffering_is_allowed_unless_a_dependency_closes_the_cycle() {
    let storing = |value: &str| {
        let [a, b] = [("x", "y"), ("y", "x")]
            .map(|(from, to)| format!("ld.relaxed.gpu r0, {from}; st.relaxed.gpu {to}, {value}"));
        ptx(&[(0, &a), (1, &b)], "exists (0:r0 == 1 /\\ 1:r0 == 1)")
    };
    assert_eq!([holds(&storing("1"), "ptx"), holds(&storing("1"), "sc")], [true, false]);
    assert!(!holds(&storing("r0"), "ptx"));
}

#[test]
fn atomics_lose_an_update_only_outside_each_others_scope() {
    let add = "atom.relaxed.cta.add r0, x, 1";
    let totals = |cta| outcomes(&ptx(&[(0, add), (cta, add)], "locations [x]"), &model("ptx"));
    assert_eq!(totals(0), [[2]]);
    assert_eq!(totals(1), [[1], [2]]);
}

#[test]
fn a_proxy_fence_must_follow_the_write_that_it_publishes() {
    let stale = |code| {
        let start = "PTX t { x = 0; t @ texture aliases x; }";
        holds(&table(start, &[("cta 0,gpu 0".into(), code)], "exists 0:r0 = 0"), "ptx-v7.5")
    };
    assert!(stale("fence.proxy.texture; st.weak x, 1; tld.weak r0, t"));
    assert!(!stale("st.weak x, 1; fence.proxy.texture; tld.weak r0, t"));
}

#[test]
fn a_vulkan_write_needs_a_chain_to_leave_its_workgroup_through_another_thread() {
    let threads = [
        (0, 0, "st.av.wg.sc0 x, 1; st.atom.rel.wg.sc0.semsc0 f, 1"),
        (1, 0, "ld.atom.acq.wg.sc0.semsc0 r0, f; st.atom.rel.dv.sc0.semsc0.semav g, r0"),
        (0, 1, "ld.atom.acq.dv.sc0.semsc0 r0, g; beq r0, 0, LC0; ld.vis.dv.sc0 r1, x; LC0:"),
    ];
    let threads = threads.map(|(sg, wg, code)| (format!("sg {sg},wg {wg},qf 0"), code));
    let test = table("VULKAN t {}", &threads, "");
    assert!(ask(&test, &model("vulkan"), "race-free"));
    assert!(!ask(&test, &model("vulkan-nochains"), "race-free"));
}

/// Whether a reader in another workgroup can load 2 and then 1, when 1 was stored first.
fn vulkan_reads_backwards(store: &str, load: &str, name: &str) -> bool {
    let (writer, reader) =
        (format!("{store} x, 1; {store} x, 2"), format!("{load} r0, x; {load} r1, x"));
    let threads =
        [(0, &*writer), (1, &*reader)].map(|(wg, code)| (format!("sg 0,wg {wg},qf 0"), code));
    holds(&table("VULKAN t {}", &threads, "exists (1:r0 == 2 /\\ 1:r1 == 1)"), name)
}

#[test]
fn a_vulkan_reader_that_races_may_see_two_writes_in_either_order() {
    for name in ["vulkan", "vulkan-nochains"] {
        assert!(vulkan_reads_backwards("st.sc0", "ld.sc0", name));
        assert!(vulkan_reads_backwards("st.av.dv.sc0", "ld.vis.dv.sc0", name));
        assert!(vulkan_reads_backwards("st.sc0", "ld.atom.dv.sc0", name));
        assert!(!vulkan_reads_backwards("st.atom.dv.sc0", "ld.atom.dv.sc0", name));
    }
}

#[test]
fn a_vulkan_reader_that_is_ordered_after_two_writes_sees_the_last() {
    let threads = [
        (0, "st.av.dv.sc0 x, 1; st.av.dv.sc0 x, 2; st.atom.rel.dv.sc0.semsc0 f, 1"),
        (1, "ld.atom.acq.dv.sc0.semsc0 r0, f; ld.vis.dv.sc0 r1, x"),
    ];
    let threads = threads.map(|(wg, code)| (format!("sg 0,wg {wg},qf 0"), code));
    let test = table("VULKAN t {}", &threads, "locations [1:r0; 1:r1]");
    assert_eq!(outcomes(&test, &model("vulkan")), [[0, 0], [0, 1], [0, 2], [1, 2]]);
}

#[test]
fn only_strong_writes_are_seen_in_order_under_ptx_and_on_amd() {
    let backwards = |first: &str, name| {
        let writer = format!("st.{first} x, 1; st.relaxed.gpu x, 2");
        let threads = [(0, &*writer), (1, "ld.relaxed.gpu r0, x; ld.relaxed.gpu r1, x")];
        holds(&ptx(&threads, "exists (1:r0 == 2 /\\ 1:r1 == 1)"), name)
    };
    assert_eq!([backwards("weak", "amdgpu"), backwards("relaxed.gpu", "amdgpu")], [true, false]);
    for name in ["ptx", "ptx-v6.0", "ptx-v7.5", "amdgpu", "sc"] {
        let threads = [(0, "st.weak x, 1; st.weak x, 2"), (1, "ld.weak r0, x; ld.weak r1, x")];
        assert_eq!(holds(&ptx(&threads, "exists (1:r0 == 2 /\\ 1:r1 == 1)"), name), name != "sc");
    }
}

#[test]
fn plain_writes_that_race_with_each_other_have_no_order_for_a_later_reader() {
    let flips = |access: &str, name| {
        let writer = |value, flag| format!("st.{access} x, {value}; st.release.gpu {flag}, 1");
        let reader = format!(
            "ld.acquire.gpu r0, f; ld.acquire.gpu r1, g; ld.{access} r2, x; ld.{access} r3, x"
        );
        let threads = [(0, &*writer(1, "f")), (1, &*writer(2, "g")), (2, &*reader)];
        holds(&ptx(&threads, "exists (2:r0 == 1 /\\ 2:r1 == 1 /\\ 2:r2 == 1 /\\ 2:r3 == 2)"), name)
    };
    for name in ["ptx", "ptx-v6.0", "ptx-v7.5", "amdgpu"] {
        assert_eq!([flips("weak", name), flips("relaxed.gpu", name)], [true, false], "{name}");
    }
    let opencl_flips = |ty: &str| {
        let parameters = format!("(global {ty}* x, global atomic_int* f, global atomic_int* g)");
        let test = read(&format!(
            "OPENCL t {{}}
            P0@wg 0, dev 0 {parameters} {{ *x = 1; atomic_store(f, 1); }}
            P1@wg 1, dev 0 {parameters} {{ *x = 2; atomic_store(g, 1); }}
            P2@wg 2, dev 0 {parameters} {{
                int seen = atomic_load(f) + atomic_load(g); int a = *x; int b = *x;
            }}
            exists (2:seen = 2 /\\ 2:a = 1 /\\ 2:b = 2)"
        ));
        holds(&test, "opencl")
    };
    assert_eq!([opencl_flips("int"), opencl_flips("atomic_int")], [true, false]);
}

#[test]
fn opencl_scopes_must_be_equal_to_synchronise() {
    let with = |scope: &str| {
        let test = read(&format!(
            "OPENCL t {{}}
            P0@wg 0, dev 0 (global int* x, global atomic_int* f) {{
                *x = 1; atomic_store_explicit(f, 1, memory_order_release, memory_scope_{scope});
            }}
            P1@wg 0, dev 0 (global int* x, global atomic_int* f) {{
                while (!atomic_load_explicit(f, memory_order_acquire, memory_scope_device));
                int r = *x;
            }}"
        ));
        ask(&test, &model("opencl"), "race-free")
    };
    assert_eq!([with("device"), with("work_group")], [true, false]);
}

#[test]
fn a_race_in_a_failed_round_of_a_spin_counts() {
    let reader = |when_failed: &str| {
        format!(
            "LC0: ld.acquire.gpu r0, f; bne r0, 0, LC1; {when_failed}; goto LC0; LC1:; st.relaxed.gpu g, 1"
        )
    };
    let writer = "st.release.gpu f, 1; ld.relaxed.gpu r0, g; beq r0, 0, LC0; st.weak x, 1; LC0:";
    let is_race_free =
        |code: &str| ask(&ptx(&[(0, &reader(code)), (1, writer)], ""), &model("ptx"), "race-free");
    assert_eq!([is_race_free("ld.weak r1, y"), is_race_free("ld.weak r1, x")], [true, false]);
}

#[test]
fn a_lock_that_spins_on_an_exchange_needs_no_bound() {
    let with = |order: &str| {
        let code = format!(
            "LC0: atom.{order}.gpu.exch r0, m, 1; bne r0, 0, LC0;
             ld.weak r1, x; add r1, r1, 1; st.weak x, r1; st.release.gpu m, 0"
        );
        holds(&ptx(&[(0, &code), (1, &code)], "forall x == 2"), "ptx")
    };
    assert_eq!([with("acquire"), with("relaxed")], [true, false]);
}

#[test]
fn an_answer_that_a_longer_run_could_change_says_so() {
    let counting = "LC0: add r1, r1, 1; ld.relaxed.gpu r0, f; beq r0, 0, LC0";
    let answer = |rounds: u32| {
        let test =
            ptx(&[(0, counting), (1, "st.relaxed.gpu f, 1")], &format!("exists 0:r1 == {rounds}"));
        let answer = test.answer(&model("ptx"), Question::Condition, &Default::default()).unwrap();
        (answer.holds, answer.coverage)
    };
    assert_eq!([answer(2), answer(9)], [(true, Coverage::All), (false, Coverage::Rounds)]);
}

#[test]
fn a_forbidden_outcome_names_its_axiom_and_cycle() {
    let test = message("st.release.gpu f, 1", "ld.acquire.gpu r0, f", 1);
    let violation =
        test.near_miss(&model("ptx"), &Default::default()).unwrap().unwrap().violation.unwrap();
    let path: Vec<_> =
        violation.path.iter().map(|it| (it.from, it.relation.as_str(), it.to)).collect();
    assert_eq!(violation.axiom, "causality");
    assert_eq!(path, [(0, "po", 1), (1, "sw", 2), (2, "po", 3), (3, "fr", 0)]);
}
