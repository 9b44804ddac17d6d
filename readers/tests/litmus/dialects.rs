//! The grammars of the three dialects.

use warpsift_models::litmus::Question;
use warpsift_readers::{Input, litmus};

use crate::{holds, model, outcomes, ptx, read};

fn error(text: &str) -> String {
    litmus::read(&Input::new("t", text)).map(drop).unwrap_err().to_string()
}

fn in_c(body: &str) -> String {
    format!(
        "OPENCL t (* {{ *) {{ int a[3] = {{5, 6}}; [x] = 1 }}\nP0@wg 0, dev 0 (global int* a, global atomic_int* x) {{\n{body}\n}}\nlocations [0:r]"
    )
}

#[test]
fn arithmetic_and_branches_compute() {
    let code = "ld r0, -7; mul r1, r0, 3; div r2, r1, 2; sub r3, r2, 0x10; and r4, r3, 12; or r5, r4, 1; xor r6, r5, 7;
        blt r0, 0, LC0; ld r6, 0; LC0: bge r0, 0, LC1; ble r0, -8, LC1; bgt r0, -7, LC1; ld r7, 1; LC1:";
    assert_eq!(outcomes(&ptx(&[(0, code)], ""), &model("sc")), [[-7, -21, -10, -26, 4, 5, 2, 1]]);
}

#[test]
fn conjunction_binds_tighter_than_disjunction_and_negation_tighter_still() {
    let is_true = |claim: &str| {
        holds(&ptx(&[(0, "ld r0, 1; st.weak x, 2")], &format!("forall {claim}")), "sc")
    };
    assert!(is_true("P0:r0 = 1 \\/ x = 0 /\\ x = 1"));
    assert!(!is_true("(P0:r0 = 1 \\/ x = 0) /\\ x = 1"));
    assert!(is_true("not x < 2 /\\ ~(x > 2) /\\ x >= 0:r0 /\\ 2 <= x (* why *)"));
}

#[test]
fn a_filter_drops_executions() {
    let test = |end| ptx(&[(0, "st.weak x, 1"), (1, "ld.weak r0, x")], end);
    assert!(!holds(&test("forall 1:r0 = 1"), "ptx"));
    assert!(holds(&test("filter 1:r0 != 0 forall 1:r0 = 1"), "ptx"));
}

#[test]
fn c_statements_and_expressions_compute() {
    for (body, wanted) in [
        ("int r = 1 + 2 * 3 - -a[1] % 4;", 9),
        ("int r = *(a + *x) + a[2];", 6),
        ("int r = 0, i = 0; while (1) { i++; if (i == 2) continue; if (i > 4) break; r += i; }", 8),
        ("int r; if (*x && !a[2]) r = 1; else r = 2; /* c */ // d", 1),
        ("int r = 1 || atomic_exchange(x, 7); r = r + *x;", 2),
        ("int r = atomic_fetch_sub(x, 3); r = r * 10 + atomic_load(x);", 8),
        ("int r = atomic_compare_exchange_strong(x, &a[0], 9); r = r * 10 + *a;", 1),
        ("*a = 1; int r = atomic_compare_exchange_strong(x, a, 9); r = r * 10 + *x;", 19),
    ] {
        assert_eq!(outcomes(&read(&in_c(body)), &model("opencl")), [[wanted]], "{body}");
    }
}

#[test]
fn an_index_out_of_bounds_is_an_error_only_if_it_can_happen() {
    let result = |body| {
        read(&in_c(body))
            .answer(&model("opencl"), Question::RaceFree, &Default::default())
            .map(|it| it.holds)
    };
    assert_eq!(result("int r = a[*x + 1];"), Ok(true));
    assert_eq!(
        result("int r = a[*x + 2];").unwrap_err().to_string(),
        "t.litmus:3:1: this access can be out of bounds"
    );
}

#[test]
fn line_ends_marks_tabs_and_accents_change_nothing() {
    let clean = "PTX t\n\"note\"\n{ x = 3; }\nP0@cta 0,gpu 0 ;\nld.weak r0, x ;\nexists 0:r0 = 3\n";
    let odd = format!(
        "\u{feff}{}",
        clean
            .replace('\n', "\r\n")
            .replace(' ', "\t")
            .replace("note", "é 猫")
            .replace("x\t=", "é\t=")
            .replace(",\tx", ",\té")
    );
    assert!(holds(&read(clean), "ptx") && holds(&read(&odd), "ptx"));
}

#[test]
fn a_name_that_only_the_condition_has_is_warned_of() {
    assert!(ptx(&[(0, "ld.weak r0, x")], "exists 0:r0 = x").warnings.is_empty());
    assert_eq!(ptx(&[(0, "ld.weak r0, x")], "exists 0:r9 = y").warnings.len(), 2);
}

#[test]
fn mistakes_are_placed_and_named() {
    let cell = |code: &str| error(&format!("PTX t {{}}\nP0@cta 0,gpu 0 ;\n{code}"));
    assert_eq!(error(""), "t:1:1: a litmus test begins with `PTX`, `VULKAN` or `OPENCL`");
    assert_eq!(cell("ld.relaxed r0, x ;"), "t:3:1: `ld` needs a scope");
    assert_eq!(cell("ld.weak.gpu r0, x ;"), "t:3:9: `.gpu` does not belong on this `ld`");
    assert_eq!(cell("goto LC1 ;"), "t:3:6: P0 has no label `LC1`");
    assert_eq!(cell("ld r0, 1 | ;"), "t:3:10: a row needs one cell for each thread");
    assert_eq!(cell("ld r0, 4294967296 ;"), "t:3:8: expected an integer that fits in 32 bits");
    assert_eq!(cell("exists 1:r0 = 0"), "t:3:8: there is no thread P1");
    assert!(
        cell(&format!("exists {}", "(".repeat(999))).ends_with("this nests more than 200 deep")
    );
    assert_eq!(error(&in_c("int r = a;")), "t:3:9: a pointer used as a number is not modelled");
    assert_eq!(error(&in_c("printf(1);")), "t:3:1: the function `printf` is not modelled");
}

#[test]
fn no_prefix_of_a_test_panics() {
    let text = in_c(
        "B: barrier(CLK_LOCAL_MEM_FENCE); int r = a[1] + atomic_load_explicit(x, memory_order_relaxed); (* é *)",
    );
    let accepted = text
        .char_indices()
        .filter(|&(end, _)| litmus::read(&Input::new("t", &text[..end])).is_ok());
    assert_eq!(accepted.count(), 2, "only the test without its last clause");
}
