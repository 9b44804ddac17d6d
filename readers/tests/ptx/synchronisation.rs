//! Accesses, fences, barriers and copies get the strength that the model gives them.

use warpsift_ir::*;

use crate::effects;

fn access(body: &str) -> Access {
    *effects(body)[0].access().unwrap()
}

fn barrier(body: &str) -> Barrier {
    let [Op::Barrier(barrier)] = &effects(body)[..] else { panic!("{body}") };
    (**barrier).clone()
}

#[test]
fn qualifiers_come_in_any_order() {
    let usual = effects("atom.acq_rel.sys.global.add.u32 r0, [d0], 1;");
    assert_eq!(effects("atom.u32.add.global.sys .acq_rel r0, [d0], 1;"), usual);
    assert_ne!(effects("atom.global.add.u32 r0, [d0], 1;"), usual);
}

#[test]
fn accesses_have_their_order_and_scope() {
    for (body, order, scope) in [
        ("ld.volatile.shared.u32 r0, [r1];", Order::Relaxed, Scope::System),
        ("st.mmio.relaxed.sys.u32 [d0], r0;", Order::Relaxed, Scope::System),
        ("ld.acquire.cluster.u32 r0, [d0];", Order::Acquire, Scope::Cluster),
        ("atom.shared.cas.b32 r0, [r1], 0, 1;", Order::Relaxed, Scope::Device),
        ("red.release.cta.add.u32 [d0], 1;", Order::Release, Scope::Cta),
    ] {
        assert_eq!((access(body).order, access(body).scope), (order, scope), "{body}");
    }
}

#[test]
fn cache_operators_leave_an_access_weak() {
    let bypassing = access("ld.global.cg.L2::cache_hint.u32 r0, [d0], d1;");
    assert_eq!(
        (bypassing.order, bypassing.assumed_strong),
        (Order::Weak, Some(NoteClass::CachedPoll))
    );
    assert_eq!(access("ld.global.ca.u32 r0, [d0];"), access("ld.global.u32 r0, [d0];"));
    assert!(access("ld.global.nc.u32 r0, [d0];").non_coherent && !bypassing.non_coherent);
}

#[test]
fn a_vector_has_elements_and_a_wide_scalar_has_one() {
    let shape = |body| (access(body).element_bytes, access(body).elements, access(body).align);
    assert_eq!(shape("ld.v2.u32 {r0, r1}, [d0];"), (4, 2, 8));
    assert_eq!(shape("ld.b64 d0, [d0];"), (8, 1, 8));
    assert_eq!(shape("red.global.add.noftz.v2.f16x2 [d0], {r0, r1};"), (2, 4, 8));
}

#[test]
fn only_an_atomic_with_a_result_reads() {
    let reads = |body| matches!(&effects(body)[0], Op::Atomic(atomic) if !atomic.old.is_empty());
    assert!(reads("atom.add.u32 r0, [d0], 1;"));
    assert!(!reads("atom.add.u32 _, [d0], 1;") && !reads("red.add.u32 [d0], 1;"));
}

#[test]
fn fences_have_their_defaults() {
    assert_eq!(effects("membar.gl;"), [Op::Fence(Fence::new(Order::SeqCst, Scope::Device))]);
    assert_eq!(effects("fence.cta;"), [Op::Fence(Fence::new(Order::AcqRel, Scope::Cta))]);
    let [Op::Fence(fence)] = effects("fence.mbarrier_init.release.cluster;")[..] else { panic!() };
    assert!(fence.barrier_init_only && fence.order == Order::Release);
    let shared_only = Op::ProxyFence(ProxyFence::Async(Spaces::SHARED));
    assert_eq!(effects("fence.proxy.async.shared::cta;"), [shared_only]);
}

#[test]
fn barriers_differ_in_alignment_and_in_what_they_fence() {
    assert_eq!(barrier("bar.sync 0;"), barrier("barrier.cta.sync.aligned 0;"));
    assert_eq!(barrier("bar.sync 0;").instance, Instance::Same);
    assert_eq!(barrier("barrier.sync 0;").instance, Instance::Any);
    assert_eq!(barrier("barrier.cluster.arrive;").fences, Spaces::ALL);
    assert_eq!(barrier("barrier.cluster.arrive.relaxed;").fences, Spaces::NONE);
    let counted = Participants::Cta { number: 1.into(), count: Some(64.into()) };
    assert_eq!(barrier("bar.red.and.pred p0, 1, 64, p1;").participants, counted);
}

#[test]
fn the_last_operand_of_an_arrive_is_a_count_or_bytes() {
    let amounts = |body| match &effects(body)[0] {
        Op::Mbarrier(barrier) if let MbarrierAction::Arrive { count, bytes, .. } = barrier.op => {
            [count, bytes]
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(amounts("mbarrier.arrive.shared.b64 _, [r0], 5;"), [5.into(), 0.into()]);
    assert_eq!(amounts("mbarrier.arrive.expect_tx.shared.b64 _, [r0], 5;"), [1.into(), 5.into()]);
}

#[test]
fn waiting_for_all_copies_commits_first() {
    let wait = |queue, keep, reads_only| Op::WaitGroups { queue, keep, reads_only };
    assert_eq!(
        effects("cp.async.wait_all;"),
        [Op::Commit(Queue::Copy), wait(Queue::Copy, 0, false)]
    );
    assert_eq!(effects("cp.async.bulk.wait_group.read 2;"), [wait(Queue::Bulk, 2, true)]);
}

#[test]
fn hints_do_nothing() {
    let hints = "prefetch.global.L2 [d0]; prefetch.tensormap [d0]; .pragma \"nounroll\";
        cp.async.bulk.prefetch.tensor.1d.L2.global [d0, {r0}];
        createpolicy.fractional.L2::evict_last.b64 d1, 1.0;";
    assert_eq!(effects(hints), []);
}

#[test]
fn a_narrow_address_of_a_barrier_is_shared_though_no_space_is_named() {
    let space = |body| match &effects(body)[0] {
        Op::Mbarrier(barrier) => barrier.address.space,
        other => panic!("{other:?}"),
    };
    assert_eq!(space("cp.async.mbarrier.arrive.b64 [r0];"), Space::Cluster);
    assert_eq!(space("cp.async.mbarrier.arrive.b64 [d0];"), Space::Generic);
}
