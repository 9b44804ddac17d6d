//! Each pass rewrites what a compiler may, and leaves its neighbours alone.

use warpsift::sim::Options;
use warpsift::{Case, Heading};

use crate::read;

/// The remarks that a pass leaves on a function with this parameter and body.
fn rewrites(pass: (&str, &str), parameter: &str, body: &str) -> Vec<String> {
    let text = format!(
        "target gfx942
        global other: i32[128]
        fn f({parameter}) {{
            {body}
        }}
        kernel k block 128 {{ shared lds: i32[128]; f(lds) }}"
    );
    let case = read(&text, &[pass]).unwrap_or_else(|error| panic!("{error}")).remove(0);
    case.job.launches[0].module.program.rewrites.iter().map(|remark| remark.text.clone()).collect()
}

/// Whether a load is forwarded across some code, by the conservative and by the precise analysis.
fn forwards(parameter: &str, between: &str) -> [bool; 2] {
    let body = format!("let i = tid; let a = p[i]\n{between}\nassert p[i] == a");
    ["conservative", "precise"]
        .map(|analysis| !rewrites(("passes.forward", analysis), parameter, &body).is_empty())
}

#[test]
fn a_load_is_forwarded_only_where_a_promise_and_the_analysis_allow() {
    let (always, precisely, never) = ([true, true], [false, true], [false, false]);
    let rows = [
        ("p", "barrier bare", never),
        ("restrict p", "barrier cta", always),
        ("restrict p", "p[i ^ 64] = 1; barrier bare", always),
        ("restrict p", "p[i ^ 64] = 1; barrier cta", precisely),
        ("restrict p", "p[i + 1] = 1; fence cta; barrier bare; fence cta", precisely),
        ("restrict p", "other[i] = 1; barrier cta", always),
        ("restrict p", "for k in 0..2 { barrier cta }", always),
        ("restrict p", "p[lane] = 1; barrier cta", never),
        ("restrict p", "view(p, u8)[4 * i + 1] = 1; barrier cta", never),
        ("restrict p", "if lane == 0 { p[i] = 1 }; barrier cta", never),
        ("restrict p", "for k in 0..2 { barrier cta; p[k] = 1 }", never),
        ("restrict p", "barrier cta; i += 1", never),
        ("restrict p", "for k in 0..2 { barrier cta; i += 1 }", never),
        ("restrict p", "", never),
        ("scoped p", "barrier bare", always),
        ("scoped p", "barrier cta", precisely),
    ];
    for (parameter, between, wanted) in rows {
        assert_eq!(forwards(parameter, between), wanted, "{parameter}: {between}");
    }
}

#[test]
fn a_rewrite_names_its_pass_its_lines_and_its_promise() {
    let body = |order| format!("p[tid] = 1\nbarrier cta\nassert load(p[tid], {order}) == 1");
    let remarks = |order| rewrites(("passes.forward", "precise"), "restrict p", &body(order));
    let wanted = "the pass `forward` gave the load on line 6 the value stored on line 4, \
                  before the synchronisation, since `p` is `restrict`";
    assert_eq!(remarks("plain"), [wanted]);
    assert!(remarks("volatile").is_empty());
}

#[test]
fn only_a_plain_poll_of_one_address_in_a_quiet_loop_is_hoisted() {
    let rows = [
        ("spin until p[tid] == 1", true),
        ("let tries = 0; while p[0] == 0 { tries += 1; sleep() }", true),
        ("spin until load(p[0], volatile) == 1", false),
        ("spin until load(p[0], relaxed) == 1", false),
        ("while p[0] == 0 { fence cta }", false),
        ("while p[0] == 0 { p[1] = 1 }", false),
        ("let i = 0; while p[i] == 0 { i += 1 }", false),
        ("let sum = 0; for i in 0..4 { sum += p[0] }", false),
    ];
    for (body, wanted) in rows {
        assert_eq!(
            rewrites(("passes.hoist", "on"), "p", body).len(),
            usize::from(wanted),
            "{body}"
        );
    }
}

#[test]
fn only_equal_barriers_with_no_effect_between_them_are_folded() {
    let rows = [
        ("barrier cta instance=same; let x = tid + 1; barrier cta instance=same", [1, 1]),
        ("barrier bare; barrier bare", [0, 1]),
        ("barrier bare; barrier cta", [0, 0]),
        ("barrier bare; p[tid] = 1; barrier bare", [0, 0]),
        ("let n = 64; barrier cta count=u32(n); n = 128; barrier cta count=u32(n)", [0, 0]),
    ];
    for (body, wanted) in rows {
        let folds =
            ["same-instance", "all"].map(|which| rewrites(("passes.fold", which), "p", body).len());
        assert_eq!(folds, wanted, "{body}");
    }
}

#[test]
fn a_racing_poll_can_hang_only_once_it_is_hoisted() {
    let witness = |hoist: &str| {
        let text = "global flag: i32
            kernel k grid 2 block 1 { if cta == 0 { flag = 1 } else { spin until flag == 1 } }";
        let case = read(text, &[("passes.hoist", hoist)]).unwrap().remove(0);
        let outcome = Case::of_scenario(Heading::default(), case).check(&Options::default());
        outcome.result.unwrap().findings.remove(0).witness.unwrap().summary
    };
    assert!(witness("on").contains("hangs"));
    assert!(!witness("off").contains("hangs"));
}
