//! What is wrong or not modelled is named, at its place.

use warpsift_ir::InputError;
use warpsift_readers::Input;

use crate::{kernel, module, read_input};

/// The text that it points at, its message and its help.
fn parts(error: InputError) -> (String, String, String) {
    let at = error.at.unwrap();
    (at.text[at.span].to_owned(), error.message, error.help.unwrap_or_default())
}

#[test]
fn a_misspelling_gets_a_suggestion() {
    for (body, wrong, right) in [
        ("ld.glbal.u32 r0, [d0];", "glbal", "global"),
        ("ld.shred.u32 r0, [r1];", "shred", "shared"),
        ("add.s33 r0, r0, 1;", "s33", "s32"),
        ("bar.snyc 0;", "snyc", "sync"),
        ("sepp.eq.u32 p0, r0, 1;", "sepp", "selp"),
        ("mov.u32 r0, %tdi.x;", "%tdi.x", "%tid.x"),
        (".shraed .b32 x;", ".shraed", ".shared"),
    ] {
        let (place, _, help) = parts(kernel(body).unwrap_err());
        assert_eq!((&*place, help), (wrong, format!("did you mean `{right}`?")));
    }
}

#[test]
fn what_is_not_modelled_is_named() {
    for (body, place) in [
        ("tex.1d.v4.f32.s32 {r0, r1, r2, r3}, [d0, {r4}];", "tex.1d.v4.f32.s32"),
        ("cvt.rs.satfinite.e4m3x4.f32 r0, {r1, r1, r1, r1}, r2;", "e4m3x4"),
        ("cp.async.bulk.tensor.3d.shared::cluster.global.im2col::w [r0];", "im2col::w"),
        ("ld.global.shared.u32 r0, [d0];", "shared"),
        ("st.acquire.gpu.u32 [d0], r0;", "acquire"),
        ("mov.u32 r0, %pm0;", "%pm0"),
    ] {
        let (found, message, _) = parts(kernel(body).unwrap_err());
        assert_eq!(found, place);
        assert!(message.contains("not modelled"), "{message}");
    }
}

#[test]
fn wrong_operands_are_pointed_at() {
    for (body, place, says) in [
        ("add.s32 r0, r1;", "add.s32", "takes 3 operands, not 2"),
        ("add.s32 r0, r1, d0;", "d0", "holds 64 bits, but `add.s32` needs 32 bits"),
        ("add.s32 r16, r1, 1;", "r16", "is not declared"),
        ("add.s32 1, r1, 1;", "1", "expected a register"),
        ("mov.f32 r0, 1;", "1", "a constant of its type"),
        ("@r0 ret;", "r0", "needs a predicate"),
        ("ld.global.u32 r0, [r1];", "r1", "cannot hold an address"),
        ("ld.v4.u32 {r0, r1}, [d0];", "{r0, r1}", "a list of 4, found 2"),
        ("{ inner: ret; } bra inner;", "inner", "is not declared"),
        (".shared .b32 x; ld.global.u32 r0, [x];", "x", "another address space"),
        (".param .b32 x; st.param.b32 [x + 4], r0;", "[x + 4]", "outside `x`"),
        ("mov.u32 r0, 1 / 0;", "/", "has no value"),
        (".loc 7 1 1", ".loc 7 1 1", "no `.file 7`"),
    ] {
        let error = kernel(body).unwrap_err();
        assert!(error.to_string().starts_with("test.ptx:5:"), "{error}");
        let (found, message, _) = parts(error);
        assert_eq!(found, place);
        assert!(message.contains(says), "{message}");
    }
}

#[test]
fn a_function_from_elsewhere_is_an_error_only_when_it_is_called() {
    let with_body = |body| module(&format!(".extern .func _Z5outerv(); .entry k() {{ {body} }}"));
    assert!(with_body("ret;").is_ok());
    let error = with_body("call _Z5outerv;").unwrap_err();
    assert_eq!(error.message, "`outer` is not defined in this file");
}

#[test]
fn bad_declarations_are_refused() {
    for (text, says) in [
        (".global .b8 x[2] = {1, 2, 3};", "only 2 values fit"),
        (".global .b8 x[1 << 40];", "larger than the limit"),
        (".global .b8 x; .global .b8 x;", "defined twice"),
        (".global .align 3 .b8 x;", "power of two"),
        (".address_size 32", "only 64-bit"),
        (".func f(.param .b32 x) {} .entry k() { call f; }", "does not match"),
    ] {
        let message = module(text).unwrap_err().message;
        assert!(message.contains(says), "{message}");
    }
}

#[test]
fn what_the_assembler_refuses_is_an_error() {
    for (body, place, says) in [
        ("fma.f32 r0, r0, r0, r0;", "fma.f32", "needs `.rn` or `.rz`"),
        ("add.sat.f64 d0, d0, d0;", "sat", "is not allowed"),
        ("cvt.f16.f32 h0, r0;", "cvt.f16.f32", "needs `.rn`"),
        ("ld.acquire.gpu.local.u32 r0, [d0];", "local", "is not allowed"),
        ("red.shared.add.v2.f32 [r0], {r1, r2};", "shared", "is not allowed"),
        ("fence.mbarrier_init.release.cta;", "fence.mbarrier_init.release.cta", "needs `.cluster`"),
        ("mbarrier.init.shared::cluster.b64 [r0], 1;", "shared::cluster", "is not allowed"),
        ("mbarrier.arrive.shared::cluster.b64 d0, [r0];", "d0", "has no result"),
        ("setmaxnreg.dec.sync.aligned.u32 20;", "20", "is not allowed"),
        ("tensormap.replace.tile.elemtype.b1024.b32 [d0], r0;", "r0", "expected a constant"),
    ] {
        let (found, message, _) = parts(kernel(body).unwrap_err());
        assert!(found == place && message.contains(says), "{found}: {message}");
    }
}

#[test]
fn a_later_target_may_have_lost_an_instruction() {
    for (body, with, without) in [
        ("wgmma.fence.sync.aligned;", "sm_90a", "sm_100a"),
        ("tcgen05.fence::before_thread_sync;", "sm_110a", "sm_120a"),
        (".reg .b32 %r; redux.sync.max.f32 %r, %r, -1;", "sm_103a", "sm_120a"),
    ] {
        let read = |target| {
            let text = format!(".version 9.0\n.target {target}\n.entry k() {{ {body} }}");
            read_input(&Input::new("test.ptx", &text))
        };
        assert!(read(with).is_ok(), "{body}");
        assert!(read(without).unwrap_err().message.contains("a target before"), "{body}");
    }
}

#[test]
fn only_some_targets_multiply_integers_in_tensor_memory() {
    let read = |target| {
        let text = format!(
            ".version 9.0\n.target {target}\n.entry k() {{ .reg .b32 %r; .reg .b64 %d;
            tcgen05.mma.cta_group::1.kind::i8 [%r], %d, %d, %r, 0; }}"
        );
        read_input(&Input::new("test.ptx", &text)).is_ok()
    };
    assert_eq!(["sm_100a", "sm_110a", "sm_100f", "sm_103a"].map(read), [true, true, false, false]);
}

#[test]
fn an_instruction_needs_a_target_that_has_it() {
    for (body, without, with) in [
        ("cp.async.wait_all;", "sm_75", "sm_80"),
        ("fence.sc.cluster;", "sm_89", "sm_90"),
        ("wgmma.fence.sync.aligned;", "sm_90", "sm_90a"),
    ] {
        let read = |target| {
            let text = format!(".version 8.0\n.target {target}\n.entry k() {{ {body} }}");
            read_input(&Input::new("test.ptx", &text))
        };
        assert!(read(with).is_ok() && read(without).unwrap_err().message.contains(with));
    }
}
