//! What the machine asks about decoded code.

use warpsift_ir::*;

use super::{Sketch, decoded, marked, relaxed, shared};
use crate::code::{Code, plane};

fn is_poll(code: &Code, mark: usize) -> bool {
    code.sites[marked(code, mark) as usize].is_poll
}

fn state_words(code: &Code) -> Option<usize> {
    code.loops[0].spin_state.as_ref().map(Vec::len)
}

fn compare_and_swap(b: &mut Builder, expected: Operand) -> Operand {
    let (old, op, ty) = (b.new_reg(), AtomicOp::CompareExchange, Type::U32);
    let (value, expected) = ([1.into()][..].into(), [expected][..].into());
    let atomic = Atomic { access: relaxed(0), op, ty, value, expected, old: [old][..].into() };
    b.emit(Op::Atomic(Box::new(atomic)));
    old.into()
}

#[test]
fn a_strong_read_polls_only_if_it_can_end_its_loop() {
    let code = decoded(|b| {
        b.until(|b, _| {
            let data = b.mark(1, |b| b.load(relaxed(4)));
            b.mark(5, |b| b.when(data, |b| b.store(shared(8), data)));
            let plain = b.mark(2, |b| b.load(shared(12)));
            let flag = b.mark(3, |b| b.load(relaxed(16)));
            let lock = b.mark(4, |b| compare_and_swap(b, 0.into()));
            let some = [flag, lock].into_iter().fold(plain, |x, y| b.word(IntegerOp::Or, x, y));
            b.ballot(some)
        })
    });
    assert_eq!([1, 2, 3, 4].map(|mark| is_poll(&code, mark)), [false, false, true, true]);
    let exit = code.loops[0].steps.end - 2;
    assert!(code.can_end_loop_around(exit, marked(&code, 1)));
    assert!(!code.can_end_loop_around(marked(&code, 1) + 1, marked(&code, 1)));
    assert_eq!(state_words(&code), Some(0));
}

#[test]
fn a_read_that_decides_whether_the_only_exit_is_tested_polls() {
    let code = decoded(|b| {
        b.until(|b, after| {
            let ready = b.mark(1, |b| b.load(relaxed(0)));
            b.when(ready, |b| {
                let last = b.load(shared(4));
                b.when(last, |b| b.leave(Terminator::Jump(after)));
            });
            0.into()
        })
    });
    assert!(is_poll(&code, 1));
}

#[test]
fn a_first_try_before_the_loop_polls_but_another_flag_does_not() {
    let code = decoded(|b| {
        let other = b.mark(1, |b| b.load(relaxed(4)));
        b.when(other, |b| {
            let first = b.mark(2, |b| b.load(relaxed(0)));
            let unset = b.below(first, 1);
            b.when(unset, |b| b.until(|b, _| b.load(relaxed(0))));
        });
    });
    assert_eq!([1, 2].map(|mark| is_poll(&code, mark)), [false, true]);
}

#[test]
fn a_failing_side_makes_a_branch_an_assertion_and_no_exit() {
    let code = decoded(|b| {
        b.until(|b, _| {
            b.guard =
                Some(Guard { predicate: plane(b.mark(1, |b| b.load(relaxed(0)))), negated: true });
            b.emit(Op::Assert { condition: 0.into(), message: Message::Text("".into()) });
            b.guard = None;
            b.load(shared(4))
        })
    });
    let assertions = (0..).zip(&code.sites).filter(|(_, site)| site.is_assertion);
    assert_eq!(assertions.map(|(pc, _)| pc).collect::<Vec<u32>>(), [marked(&code, 1) + 1]);
    assert!(!is_poll(&code, 1));
}

/// A wait that counts its failures and reads the clock, and uses them as it is told.
fn backing_off(use_them: impl FnOnce(&mut Builder, BlockId, Operand, Operand)) -> Option<usize> {
    state_words(&decoded(|b| {
        let tries = b.variable(0);
        b.until(|b, after| {
            let flag = b.load(relaxed(0));
            b.when(flag, |b| b.increment(tries));
            let now = b.special(Special::Clock(0));
            use_them(b, after, tries.into(), now);
            b.load(relaxed(4))
        });
    }))
}

#[test]
fn a_count_of_tries_is_state_only_where_it_has_an_effect() {
    let sleep = |b: &mut Builder, long| b.when(long, |b| b.emit(Op::Sleep));
    let give_up = |b: &mut Builder, late, after| b.when(late, |b| b.leave(Terminator::Jump(after)));
    assert_eq!(
        backing_off(|b, _, tries, now| [tries, now].into_iter().for_each(|x| sleep(b, x))),
        Some(0)
    );
    assert_eq!(backing_off(|b, _, tries, _| b.store(shared(8), tries)), Some(1));
    assert_eq!(backing_off(|b, _, tries, _| b.when(tries, Sketch::barrier)), Some(1));
    assert_eq!(backing_off(|b, after, tries, _| give_up(b, tries, after)), Some(1));
    assert_eq!(backing_off(|b, after, _, now| give_up(b, now, after)), None);
    assert_eq!(backing_off(|b, _, _, now| b.when(now, |b| b.store(relaxed(4), 1))), None);
}

#[test]
fn a_counted_loop_cannot_spin_and_one_whose_load_was_hoisted_can() {
    let counted = decoded(|b| {
        let count = b.variable(0);
        b.until(|b, _| {
            let bound = b.load(shared(0));
            b.increment(count);
            b.compare(Comparison::GE, Type::U32, &[count.into(), bound])
        });
    });
    let hoisted = decoded(|b| {
        let flag = b.load(shared(0));
        b.until(|b, _| b.below(flag, 5));
    });
    assert_eq!([&counted, &hoisted].map(state_words), [None, Some(0)]);
}

#[test]
fn lanes_skip_a_barrier_only_if_they_rejoin_before_more_work() {
    let skips = |rest: fn(&mut Builder)| {
        let code = decoded(|b| {
            let lane = b.mark(3, |b| b.load(shared(0)));
            b.when(lane, |b| b.mark(1, Sketch::barrier));
            b.mark(2, |b| b.emit(Op::Sleep));
            rest(b);
        });
        assert!(
            !code.skips_barrier(marked(&code, 1), marked(&code, 3)),
            "they have not chosen yet"
        );
        code.skips_barrier(marked(&code, 1), marked(&code, 2))
    };
    assert!(skips(|b| b.store(shared(0), 1)));
    assert!(!skips(|_| {}));
}

#[test]
fn a_load_settles_only_if_every_path_uses_it_before_the_release() {
    let settled = |between: fn(&mut Builder, Operand)| {
        let code = decoded(|b| {
            let loaded = b.mark(1, |b| b.load(shared(0)));
            let sum = b.word(IntegerOp::Add, loaded, 1);
            between(b, sum);
            b.barrier();
            b.store(shared(4), sum);
        });
        let settled = code.settled(marked(&code, 1));
        (settled.settles, settled.feeds_collective)
    };
    assert_eq!(settled(|_, _| {}), (false, false));
    assert_eq!(settled(|b, sum| b.store(shared(8), sum)), (true, false));
    assert_eq!(settled(|b, sum| _ = b.ballot(sum)), (true, true));
    let on_one_side = |b: &mut Builder, sum| {
        let lane = b.special(Special::Lane);
        b.when(lane, |b| _ = b.ballot(sum));
    };
    assert_eq!(settled(on_one_side), (false, false));
}

#[test]
fn a_guess_reaches_a_compare_and_swap_and_no_other_store() {
    let is_guess = |is_expected: bool, is_stored: bool| {
        let code = decoded(|b| {
            let first = b.mark(1, |b| b.load(shared(0)));
            let guess = b.variable(first);
            b.until(|b, _| {
                let old = compare_and_swap(b, if is_expected { guess.into() } else { 0.into() });
                let is_done = b.compare(Comparison::EQ, Type::U32, &[old, guess.into()]);
                b.assign(&[guess], &[old]);
                is_done
            });
            b.store(shared(4), if is_stored { first } else { guess.into() });
        });
        code.is_cas_guess(marked(&code, 1))
    };
    assert_eq!(
        [is_guess(true, false), is_guess(true, true), is_guess(false, false)],
        [true, false, false]
    );
}

fn product(b: &mut Builder, accumulator: Reg) {
    let tile = MatrixInput::Shared { descriptor: Operand::wide(0), k_major: true };
    let layout = Layout { per_lane: 1, indices: [].into() };
    b.emit(Op::Matrix(Box::new(MatrixProduct {
        m: 16,
        n: 8,
        k: 16,
        a: tile.clone(),
        a_type: Type::F16,
        b: tile,
        b_type: Type::F16,
        c: [accumulator.into()][..].into(),
        c_type: Type::F32,
        c_layout: layout.clone(),
        accumulate: 1.into(),
        d: [accumulator][..].into(),
        d_type: Type::F32,
        d_layout: layout,
        negate_product: false,
        saturate: false,
        sparsity: None,
    })));
}

#[test]
fn a_product_adds_to_its_accumulator_with_no_copy() {
    let code = decoded(|b| {
        let accumulator = b.new_regs(1)[0];
        b.emit(Op::Load { access: shared(0), outputs: [accumulator][..].into() });
        product(b, accumulator);
        b.store(shared(0), accumulator);
    });
    assert_eq!(super::computations(&code), []);
}

#[test]
fn an_accumulator_needs_a_fence_before_its_product_and_a_wait_after() {
    let culprit = |has_fence: bool, keep: u32| {
        let code = decoded(|b| {
            let accumulator = b.variable(0);
            b.emit(if has_fence { Op::MatrixFence } else { Op::Sleep });
            b.mark(1, |b| product(b, accumulator));
            b.mark(2, |b| product(b, accumulator));
            b.emit(Op::Commit(Queue::Matrix));
            b.emit(Op::WaitGroups { queue: Queue::Matrix, keep, reads_only: false });
            b.mark(3, |b| b.store(shared(0), accumulator));
        });
        let step = code.touches_product_registers(marked(&code, 1));
        step.map(|pc| code.sites[pc as usize].origins[0].start)
    };
    assert_eq!([culprit(true, 0), culprit(true, 1), culprit(false, 0)], [None, Some(3), Some(1)]);
}
