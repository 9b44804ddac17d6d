//! What decoding makes of calls, variables, control flow and arithmetic.

use std::sync::Arc;

use warpsift_ir::*;

use super::evaluate::{Event, Lane};
use super::{Sketch, computations, decode, decoded, kernel, marked, program_of, shared, variable};
use crate::code::{Invariant, Step, plane};

fn call(callee: u32) -> Op {
    Op::Call { callee: Callee::Direct(FunctionId(callee)), arguments: vec![], results: vec![] }
}

fn function(write: impl FnOnce(&mut Builder)) -> Builder {
    let mut builder = Builder::new(Function::default());
    write(&mut builder);
    builder
}

#[test]
fn an_inlined_step_has_its_callers_origins_and_alias_scopes() {
    let scopes =
        |id| Some(Arc::new(AliasScopes { within: vec![RestrictScopeId(id)], apart_from: vec![] }));
    let mut outer = kernel();
    outer.aliases = scopes(7);
    outer.mark(1, |b| b.emit(call(1)));
    let middle = function(|b| b.mark(2, |b| b.emit(call(2))));
    let inner = function(|b| {
        b.aliases = scopes(8);
        b.mark(3, |b| b.store(shared(0), 1));
    });
    let code = decode(program_of([outer, middle, inner])).unwrap();
    let site = &code.sites[marked(&code, 3) as usize];
    assert_eq!(site.origins.iter().map(|origin| origin.start).collect::<Vec<_>>(), [3, 2, 1]);
    assert_eq!(site.aliases.as_ref().unwrap().within, [RestrictScopeId(8), RestrictScopeId(7)]);
}

#[test]
fn endless_recursion_fails_an_assertion_that_says_so() {
    let [outer, inner] = [(); 2].map(|()| function(|b| b.emit(call(1))));
    let code = decode(program_of([outer, inner])).unwrap();
    assert_eq!(Lane::of_code(&code, 100_000).events, [Event::Failure]);
    assert!(code.steps.iter().any(|step| matches!(
        step,
        Step::Op(Op::Assert { message: Message::Text(text), .. }, _) if text.contains("stack")
    )));
}

#[test]
fn calls_that_double_at_each_level_are_refused_at_a_call() {
    let levels = |count: u32| {
        let level = |index: u32| {
            function(|b| {
                b.function.register_count = 1000;
                (0..2)
                    .filter(|_| index < count)
                    .for_each(|_| b.mark(4, |b| b.emit(call(index + 1))));
            })
        };
        decode(program_of((0..=count).map(level)))
    };
    assert!(levels(4).is_ok());
    let error = levels(60).err().unwrap();
    assert!(error.message.contains("limit"), "{error}");
    assert_eq!(error.at.unwrap().span, 4..5);
}

#[test]
fn an_operation_that_does_not_exist_is_a_located_error() {
    let mut b = kernel();
    let value = b.load(shared(0));
    let op = Arith::Float(FloatOp::Sqrt, Type::U8, FloatMode::default());
    let root = b.mark(5, |b| b.compute(op, &[value]));
    b.store(shared(0), root[0]);
    assert_eq!(decode(program_of([b])).err().unwrap().at.unwrap().span, 5..6);
}

#[test]
fn only_reached_shared_variables_take_room_and_dynamic_bytes_follow_aligned() {
    let mut b = kernel();
    [0, 3, 2].into_iter().for_each(|id| _ = b.address_of(VariableId(id)));
    let mut program = program_of([b]);
    let sizes = [(None, 16), (Some(100), 4), (Some(3), 1), (Some(6), 4)];
    program.variables.extend(sizes.map(|(bytes, align)| variable(Space::Shared, bytes, align)));
    let code = decode(program).unwrap();
    let placed: Vec<_> = code.shared.iter().map(|p| (p.variable.0, p.bytes.clone())).collect();
    assert_eq!(placed, [(2, 0..3), (3, 4..10), (0, 16..16)]);
    assert_eq!(code.shared_bytes(5), 21);
}

#[test]
fn index_arithmetic_is_hoisted_unless_it_differs_between_ctas() {
    let indexed = |which| {
        decoded(|b| {
            let id = b.special(which);
            let stride = b.load(Access::plain(Address::new(Space::Param, &[0.into()], 0), 4));
            let scaled = b.word(IntegerOp::Mul, id, stride);
            let at = b.word(IntegerOp::Add, scaled, 64);
            b.store(shared(at), 1);
        })
    };
    let hoisted = indexed(Special::ThreadId(0));
    let [Step::Op(Op::Store { access, .. }, None), Step::Exit] = hoisted.steps[..] else {
        panic!()
    };
    assert_eq!(access.address.offset, 64);
    assert_eq!(
        computations(&indexed(Special::CtaId(0))),
        [Arith::Integer(IntegerOp::Mul, Type::U32)]
    );
}

#[test]
fn an_argument_read_out_of_bounds_or_misaligned_stays_a_load() {
    let is_hoisted = |offset| {
        let code = decoded(|b| {
            let word = b.load(Access::plain(Address::new(Space::Param, &[0.into()], offset), 4));
            b.store(shared(0), word);
        });
        code.invariants.iter().any(|invariant| matches!(invariant, Invariant::Argument { .. }))
    };
    assert_eq!([8, 12, 2, -4].map(is_hoisted), [true, false, false, false]);
}

#[test]
fn an_undefined_word_is_folded_away_only_where_it_marks_nothing() {
    let keeps_mark = |op| {
        let code = decoded(|b| {
            let result = b.word(op, Operand::Undefined, 0);
            b.store(shared(0), result);
        });
        !code.undefined.is_empty()
    };
    assert_eq!(
        [IntegerOp::And, IntegerOp::Mul, IntegerOp::Or].map(keeps_mark),
        [false, true, true]
    );
}

#[test]
fn a_guarded_write_leaves_a_register_undefined_for_the_other_lanes() {
    let is_undefined = |is_guarded: bool| {
        let code = decoded(|b| {
            let predicate = plane(b.special(Special::Lane));
            b.guard = is_guarded.then_some(Guard { predicate, negated: false });
            let value = b.load(shared(0));
            b.guard = None;
            b.store(shared(4), value);
        });
        let Step::Op(Op::Store { inputs, .. }, _) = &code.steps[1] else { panic!() };
        code.undefined.contains(&plane(inputs[0]))
    };
    assert_eq!([true, false].map(is_undefined), [true, false]);
}

#[test]
fn an_unread_load_stays_and_a_branch_with_empty_sides_reads_its_condition() {
    let code = decoded(|b| {
        let dropped = b.mark(1, |b| b.load(shared(0)));
        b.word(IntegerOp::Add, dropped, 1);
        let tested = b.mark(2, |b| b.load(shared(0)));
        b.when(tested, |_| {});
    });
    assert_eq!(
        [1, 2].map(|mark| code.sites[marked(&code, mark) as usize].result_is_read),
        [false, true]
    );
    assert_eq!(computations(&code), []);
}

#[test]
fn a_counted_loop_needs_no_move_inside_it() {
    let code = decoded(|b| {
        let count = b.variable(0);
        b.until(|b, _| {
            b.store(shared(0), count);
            b.increment(count);
            b.compare(Comparison::GE, Type::U32, &[count.into(), 9.into()])
        });
    });
    assert_eq!(code.loops[0].steps, 1..6);
}

#[test]
fn lanes_rejoin_between_two_back_edges_to_one_header() {
    let code = decoded(|b| {
        b.until(|b, _| {
            let header = b.block;
            let again = b.load(shared(0));
            b.when(again, |b| b.leave(Terminator::Jump(header)));
            b.mark(1, Sketch::barrier);
            b.load(shared(4))
        });
    });
    let [outer, inner] = &code.loops[..] else { panic!() };
    assert!(outer.steps.contains(&marked(&code, 1)) && inner.steps.end <= marked(&code, 1));
}

#[test]
fn a_widened_index_and_its_scaling_become_one_step() {
    let code = decoded(|b| {
        let id = b.special(Special::CtaId(0));
        let index = b.word(IntegerOp::Sub, id, 5);
        let sign = b.compute(Arith::Integer(IntegerOp::ShiftRight, Type::I32), &[index, 31.into()]);
        let bytes =
            b.compute(Arith::Integer(IntegerOp::ShiftLeft, Type::U64), &[index, sign[0], 2.into()]);
        let terms = [bytes[0], bytes[1], 0.into(), 1.into()];
        let sum = b.compute(Arith::Integer(IntegerOp::Add, Type::U64), &terms);
        b.store(Access::plain(Address::new(Space::Global, &sum, 0), 4), 9);
    });
    assert_eq!(computations(&code)[1..], [Arith::Integer(IntegerOp::MulAddWide, Type::I32)]);
    let stored = Event::Store { address: (1 << 32) - 12, value: 9 };
    assert_eq!(Lane::of_code(&code, 100).events, [stored, Event::Exit]);
}

#[test]
fn a_local_word_is_forwarded_only_in_bounds_and_past_no_store_that_may_hit_it() {
    let loads = |offset: i32, between: fn(&mut Builder, Address)| {
        let mut b = kernel();
        let address = Address::new(Space::Local, &b.address_of(VariableId(0)), offset);
        b.store(Access::plain(address, 4), 7);
        between(&mut b, address);
        let word = b.load(Access::plain(address, 4));
        b.store(shared(0), word);
        let variables = vec![variable(Space::Local, Some(8), 4)];
        let code = decode(Program { variables, ..program_of([b]) }).unwrap();
        code.steps.iter().any(|step| matches!(step, Step::Op(Op::Load { .. }, _)))
    };
    assert_eq!([4, 8, 2].map(|offset| loads(offset, |_, _| {})), [false, true, true]);
    assert!(loads(0, |b, at| b.store(Access::plain(Address { offset: 3, ..at }, 1), 0)));
    assert!(loads(0, |b, _| {
        let anywhere = [b.special(Special::Lane), b.special(Special::Warp)];
        b.store(Access::plain(Address::new(Space::Generic, &anywhere, 0), 4), 0);
    }));
}
