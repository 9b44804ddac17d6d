//! What fences, barriers and counter waits order.

use crate::{CLEAN, Kernel, kernel};

const RELEASE: &str = r#"fence syncscope("workgroup") release"#;
const ACQUIRE: &str = r#"fence syncscope("workgroup") acquire"#;
const BARRIER: &str = "call void @llvm.amdgcn.s.barrier()";
const PIN: &str = r#"call void asm sideeffect "", "~{memory}"()"#;
const LDS_WAIT: &str = "call void @llvm.amdgcn.s.waitcnt(i32 49279)";
const VECTOR_WAIT: &str = "call void @llvm.amdgcn.s.waitcnt(i32 3952)";
const TAGS: &str = r#"!0 = !{!"amdgpu-synchronize-as", !"local"}
    !1 = !{!"amdgpu-synchronize-as", !"global"}
    !2 = !{!0, !1}"#;

const LDS: &str = "ptr addrspace(3) @lds";
const GLOBAL: &str = "ptr addrspace(1) %in";

/// Each of 128 threads writes its slot, synchronises, and reads that of the thread `apart` away.
fn exchange(slots: &str, apart: u32, write: &str, between: &[&str]) -> Kernel {
    let (pointer, between) = (slots.rsplit_once(' ').unwrap().0, between.join("\n"));
    let body = format!(
        "%own = getelementptr i32, {slots}, i32 %t
        %peer = xor i32 %t, {apart}
        %other = getelementptr i32, {slots}, i32 %peer
        %at = getelementptr i32, ptr addrspace(1) %out, i32 %t
        {}
        {between}
        %v = load i32, {pointer} %other
        store i32 %v, ptr addrspace(1) %at",
        write.replace("%own", &format!("{pointer} %own"))
    );
    kernel(&body).threads(128).with(TAGS)
}

fn across_waves(slots: &str, between: &[&str]) -> Kernel {
    exchange(slots, 64, "store i32 %peer, %own", between)
}

fn races(kernel: Kernel) -> bool {
    kernel.verdict().contains(&"race")
}

fn assembly(text: &str, constraints: &str) -> String {
    format!(r#"call void asm sideeffect "{text}", "{constraints}"()"#)
}

#[test]
fn a_barrier_orders_memory_only_between_a_release_and_an_acquire() {
    assert_eq!(across_waves(LDS, &[RELEASE, BARRIER, ACQUIRE]).verdict(), CLEAN);
    for between in [&[BARRIER][..], &[RELEASE, BARRIER], &[BARRIER, ACQUIRE], &[RELEASE, ACQUIRE]] {
        assert!(races(across_waves(LDS, between)), "{between:?}");
    }
}

#[test]
fn fences_of_one_address_space_or_of_one_wave_do_not_pair_through_a_barrier() {
    for scope in ["workgroup-one-as", "wavefront"] {
        let [release, acquire] = [RELEASE, ACQUIRE].map(|fence| fence.replace("workgroup", scope));
        assert!(races(across_waves(LDS, &[&release, BARRIER, &acquire])), "{scope}");
    }
}

#[test]
fn a_tagged_fence_orders_only_the_spaces_that_it_lists() {
    let tagged = |slots, tag: u32| {
        let [release, acquire] = [RELEASE, ACQUIRE].map(|fence| format!("{fence}, !mmra !{tag}"));
        races(across_waves(slots, &[&release, BARRIER, &acquire]))
    };
    assert_eq!([0, 1, 2].map(|tag| tagged(LDS, tag)), [false, true, false]);
    assert_eq!([0, 1, 2].map(|tag| tagged(GLOBAL, tag)), [true, false, false]);
}

#[test]
fn a_split_barrier_covers_only_what_precedes_its_signal() {
    let signal = "call void @llvm.amdgcn.s.barrier.signal(i32 -1)";
    let wait = "call void @llvm.amdgcn.s.barrier.wait(i16 -1)";
    assert_eq!(across_waves(LDS, &[RELEASE, signal, wait, ACQUIRE]).on("gfx1200").verdict(), CLEAN);
    assert!(races(across_waves(LDS, &[signal, RELEASE, wait, ACQUIRE]).on("gfx1200")));
}

#[test]
fn a_bare_wave_barrier_orders_the_lanes_of_one_wave() {
    let barrier = "call void @llvm.amdgcn.wave.barrier()";
    let apart = |lanes, between: &[&str]| exchange(LDS, lanes, "store i32 %t, %own", between);
    assert_eq!(apart(32, &[barrier]).verdict(), CLEAN);
    assert!(races(apart(32, &[])));
    assert!(races(apart(32, &[barrier]).on("gfx1200")));
}

#[test]
fn a_wait_and_a_barrier_order_lds_only_when_pinned_on_both_sides() {
    let text = r"s_waitcnt lgkmcnt(0)\0A s_barrier";
    for between in [&[PIN, LDS_WAIT, BARRIER, PIN][..], &[&assembly(text, "~{memory}")]] {
        assert_eq!(across_waves(LDS, between).verdict(), ["pinned-wait"], "{between:?}");
    }
    let without_clobber = assembly(text, "");
    let unordered = [
        &[&*without_clobber][..],
        &[LDS_WAIT, BARRIER, PIN],
        &[PIN, LDS_WAIT, BARRIER],
        &[PIN, BARRIER, LDS_WAIT, PIN],
        &[PIN, VECTOR_WAIT, BARRIER, PIN],
        &[RELEASE, BARRIER, LDS_WAIT, PIN],
    ];
    for between in unordered {
        assert!(races(across_waves(LDS, between)), "{between:?}");
    }
}

#[test]
fn a_race_across_an_unpinned_wait_mentions_the_wait() {
    let (report, _) = across_waves(LDS, &[LDS_WAIT, BARRIER]).run();
    assert!(format!("{:?}", report.findings[0]).contains("this wait does not order"));
}

#[test]
fn a_wait_that_leaves_some_outstanding_covers_only_the_older_accesses() {
    let later = "%far = getelementptr i32, ptr addrspace(3) %own, i32 128
        store i32 0, ptr addrspace(3) %far";
    let wait =
        |count: u32| assembly(&format!(r"s_waitcnt lgkmcnt({count})\0As_barrier"), "~{memory}");
    assert_eq!(across_waves(LDS, &[later, &wait(1)]).verdict(), ["pinned-wait"]);
    assert!(races(across_waves(LDS, &[later, &wait(2)])));
}

#[test]
fn a_pinned_wait_orders_global_memory_on_gfx942_and_not_on_gfx1200() {
    let old = assembly(r"s_waitcnt lgkmcnt(0)\0As_barrier", "~{memory}");
    let new = assembly(r"s_wait_dscnt 0x0\0As_barrier_signal -1\0As_barrier_wait -1", "~{memory}");
    assert_eq!(across_waves(GLOBAL, &[&old]).verdict(), ["pinned-wait"]);
    assert_eq!(across_waves(LDS, &[&new]).on("gfx1200").verdict(), ["pinned-wait"]);
    assert!(races(across_waves(GLOBAL, &[&new]).on("gfx1200")));
}

fn load_directly(name: &str, apart: u32, between: &[&str]) -> Kernel {
    let load = format!(
        "%from = getelementptr i32, ptr addrspace(1) %in, i32 %t
        call void @llvm.amdgcn.{name}(ptr addrspace(1) %from, %own, i32 4, i32 0, i32 0)"
    );
    exchange(LDS, apart, &load, between)
}

#[test]
fn a_direct_load_reaches_another_wave_only_after_the_vector_counter_and_a_barrier() {
    let load = |between| load_directly("global.load.lds", 64, between);
    let wanted: Vec<u32> = (0..128).map(|thread| thread ^ 64).collect();
    assert_eq!(load(&[RELEASE, BARRIER, ACQUIRE]).output(128), wanted);
    assert_eq!(load(&[PIN, LDS_WAIT, VECTOR_WAIT, BARRIER, PIN]).output(128), wanted);
    assert!(races(load(&[PIN, LDS_WAIT, BARRIER, PIN])));
    assert!(races(load(&[PIN, LDS_WAIT, BARRIER, VECTOR_WAIT, PIN])));
}

#[test]
fn a_later_vector_access_counts_towards_the_wait_for_a_direct_load() {
    let wait = assembly(r"s_waitcnt vmcnt(1) lgkmcnt(0)\0As_barrier", "~{memory}");
    let later = "store i32 0, ptr addrspace(1) %at";
    assert!(!races(load_directly("global.load.lds", 64, &[later, &wait])));
    assert!(races(load_directly("global.load.lds", 64, &[&wait])));
}

#[test]
fn on_gfx10_a_later_store_does_not_count_towards_the_wait_for_a_direct_load() {
    let wait = assembly(r"s_waitcnt vmcnt(1) lgkmcnt(0)\0As_barrier", "~{memory}");
    let with = |later| load_directly("global.load.lds", 64, &[later, &wait]).on("gfx1030");
    assert!(!races(with("%later = load volatile i32, ptr addrspace(1) %at")));
    assert!(races(with("store i32 0, ptr addrspace(1) %at")));
    assert!(races(with("%old = atomicrmw add ptr addrspace(1) %at, i32 1 monotonic")));
}

#[test]
fn a_wave_s_own_read_waits_for_a_counted_direct_load_and_not_for_a_marked_one() {
    let marks =
        ["call void @llvm.amdgcn.asyncmark()", "call void @llvm.amdgcn.wait.asyncmark(i16 0)"];
    assert_eq!(load_directly("global.load.lds", 1, &[]).verdict(), CLEAN);
    assert_eq!(load_directly("global.load.async.lds", 1, &marks).verdict(), CLEAN);
    assert!(races(load_directly("global.load.async.lds", 1, &marks[1..])));
}

#[test]
fn a_release_of_one_address_space_publishes_nothing_in_another() {
    let message = |scope: &str| {
        let body = format!(
            r#"%flag = getelementptr i32, ptr addrspace(1) %out, i32 1
            switch i32 %t, label %end [i32 0, label %write  i32 64, label %poll]
        write:
            store i32 42, ptr addrspace(3) @lds
            store atomic i32 1, ptr addrspace(1) %flag syncscope("{scope}") release, align 4
            br label %end
        poll:
            %seen = load atomic i32, ptr addrspace(1) %flag syncscope("{scope}") acquire, align 4
            %is_set = icmp ne i32 %seen, 0
            br i1 %is_set, label %read, label %poll
        read:
            %v = load i32, ptr addrspace(3) @lds
            store i32 %v, ptr addrspace(1) %out
            br label %end
        end:"#
        );
        kernel(&body).threads(128)
    };
    assert_eq!(message("workgroup").output(1), [42]);
    assert!(races(message("workgroup-one-as")));
    assert!(races(message("wavefront")));
}

#[test]
fn a_compare_and_swap_acquires_by_the_order_of_its_own_result() {
    // The flag goes from 0 to 1. A wave that expects `old` polls until the result shows that.
    let poll = |old: u32, orders: &str| {
        let body = format!(
            "switch i32 %t, label %end [ i32 0, label %put  i32 64, label %poll ]
            put:
            store i32 7, {LDS}
            store atomic i32 1, {GLOBAL} release, align 4
            br label %end
            poll:
            %pair = cmpxchg {GLOBAL}, i32 {old}, i32 {old} {orders}
            %seen = extractvalue {{ i32, i1 }} %pair, 0
            %is_set = icmp eq i32 %seen, 1
            br i1 %is_set, label %get, label %poll
            get:
            %v = load i32, {LDS}
            store i32 %v, ptr addrspace(1) %out
            br label %end
            end:"
        );
        races(kernel(&body).threads(128))
    };
    let (succeeds, fails) = (1, 0);
    assert!(poll(fails, "acquire monotonic") && !poll(fails, "monotonic acquire"));
    assert!(poll(succeeds, "monotonic acquire") && !poll(succeeds, "acquire monotonic"));
}
