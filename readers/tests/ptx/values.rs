//! Instructions that lower to several operations give the values that the ISA defines.

use warpsift_ir::{Op, Operand};

use crate::kernel;

/// What straight-line code leaves in `r0`.
fn result(body: &str) -> u32 {
    let program = kernel(&format!("{body} st.u32 [0], r0;")).unwrap();
    let function = &program.functions[0];
    let mut words = vec![0xdead_beef; function.register_count as usize];
    for instruction in &function.blocks[0].instructions {
        let value = |operand: &Operand| match *operand {
            Operand::Reg(reg) => words[reg.0 as usize],
            Operand::Constant(word) => word,
            Operand::Undefined => panic!("{body}"),
        };
        if instruction.guard.is_some_and(|on| (value(&on.predicate.into()) != 0) == on.negated) {
            continue;
        }
        match &instruction.op {
            Op::Store { inputs, .. } => return value(&inputs[0]),
            Op::Compute { op, inputs, outputs } => {
                let inputs: Vec<_> = inputs.iter().map(value).collect();
                let results = warpsift_arith::evaluate(*op, &inputs).unwrap();
                outputs.iter().zip(results).for_each(|(reg, word)| words[reg.0 as usize] = word);
            }
            other => panic!("{other:?}"),
        }
    }
    panic!("nothing was stored")
}

fn check(cases: &[(&str, u32)]) {
    for &(body, expected) in cases {
        assert_eq!(result(body), expected, "{body}");
    }
}

#[test]
fn constants_are_read_in_every_notation() {
    check(&[
        ("mov.u32 r0, 010 + 0b11 + 0x10U;", 27),
        ("mov.u32 r0, (1 << 4 | 3) == 19 ? ~0 : 5;", !0),
        ("mov.f32 r0, -1.5e0;", 0xbfc0_0000),
        ("mov.f32 r0, 0f7FC00001;", 0x7fc0_0001),
        ("mov.f64 d0, 0f3F800000; mov.b64 {r0, _}, d0;", 0x3f80_0000),
    ]);
}

#[test]
fn narrow_values_are_packed_and_extended() {
    check(&[
        ("mov.b16 h0, -1; mov.b32 r0, {h0, 2};", 0x2_ffff),
        ("mov.b64 {h0, h1, h2, h3}, 0x4000300020001; mov.b32 r0, {h3, h1};", 0x2_0004),
        ("mov.b32 r1, 0x1280; cvt.s16.s8 h0, r1; cvt.u32.u16 r0, h0;", 0xff80),
        ("mov.b32 r1, 0x1280; cvt.s8.s32 r0, r1;", 0xffff_ff80),
        ("mov.b16 h0, -2; cvt.s64.s16 d0, h0; mov.b64 {r1, r0}, d0;", !0),
        ("mov.b32 r0, 1; mov.b32 r1, 2; mov.v2.b32 {r1, r0}, {r0, r1};", 2),
        (
            ".param .b32 a; st.param.b32 [a], 0; st.param.b8 [a+2], 0x80; ld.param.b32 r0, [a];",
            1 << 23,
        ),
        (".param .b32 a; st.param.b32 [a], 0x800000; ld.param.s8 r0, [a+2];", 0xffff_ff80),
    ]);
}

#[test]
fn an_inner_scope_hides_a_register() {
    check(&[("mov.b32 r0, 1; { .reg .b32 r0; mov.b32 r0, 2; }", 1)]);
}

#[test]
fn a_guard_holds_for_the_whole_instruction() {
    check(&[
        ("mov.b32 r0, 7; mov.pred p0, 0; @p0 bfe.u32 r0, 255, 1, 3;", 7),
        ("mov.pred p0, 1; mov.pred p1, 0; @p0 setp.eq.u32 p0|p1, 1, 2; selp.u32 r0, 5, 6, p1;", 5),
    ]);
}

#[test]
fn every_table_of_lop3_is_its_own_result() {
    for table in 0..256 {
        assert_eq!(result(&format!("lop3.b32 r0, 0xf0, 0xcc, 0xaa, {table};")) & 0xff, table);
    }
}

#[test]
fn bit_fields_stop_at_the_end_of_the_word() {
    check(&[
        ("bfe.s32 r0, 0x80000000, 28, 8;", 0xffff_fff8),
        ("bfe.s32 r0, -1, 4, 0;", 0),
        ("bfi.b32 r0, 0xff, 1, 30, 8;", 0xc000_0001),
        ("bmsk.clamp.b32 r0, 4, 40;", 0xffff_fff0),
        ("bfind.s32 r0, -5;", 2),
        ("fns.b32 r0, 0xaaaaaaaa, 3, 2;", 5),
        ("fns.b32 r0, 0xaaaaaaaa, 2, -1;", 1),
        ("fns.b32 r0, 0xaaaaaaaa, 2, 0;", !0),
    ]);
}

#[test]
fn carries_and_borrows_pass_along() {
    check(&[
        ("add.cc.u32 r1, -1, 1; addc.cc.u32 r1, -1, 0; addc.u32 r0, 5, 0;", 6),
        ("sub.cc.u32 r1, 0, 1; subc.u32 r0, 5, 0;", 4),
        ("sub.cc.u32 r1, 1, 1; subc.u32 r0, 5, 0;", 5),
    ]);
}

#[test]
fn video_instructions_select_saturate_and_merge() {
    let set =
        |body| format!("mov.b32 r1, 0x80ff0102; mov.b32 r2, 0x7f7f0305; mov.b32 r3, 9; {body}");
    check(&[
        (&set("vadd.s32.u32.s32.sat r0.b1, r1.b2, r2.b0, r3;"), 0x7f09),
        (&set("vsub.s32.s32.u32.min r0, r1.b3, r2.b0, r3;"), -133i32 as u32),
        (&set("vshr.u32.u32.u32.clamp.add r0, r1.h1, r2.b0, r3;"), 0x407 + 9),
        (&set("vabsdiff4.u32.u32.u32.add r0, r1, r2, r3;"), 1 + 0x80 + 2 + 3 + 9),
        (&set("vadd4.s32.s32.s32.sat r0.b32, r1.b3311, r2.b2377, r3;"), 0x8080_0009),
        (&set("vavrg2.u32.u32.u32 r0, r1, r2, r3;"), 0x803f_0204),
        (&set("vset4.s32.s32.lt r0, r1, r2, r3;"), 0x0101_0101),
        (&set("vmad.s32.u32.u32 r0, -r1.b0, r2.b0, r3;"), !0),
    ]);
}
