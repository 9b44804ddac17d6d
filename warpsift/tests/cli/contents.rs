//! When a verdict holds for any contents of the buffers.

use crate::folder::Folder;

const DECLARATIONS: &str = "global x: i32[64] = iota
global out: i32[64]
global total: i32
global map: tensormap = tensor(x, box=[64])
kernel run grid 2 block 32 {
    shared s: i32[64]
    local l: i32[4]
    let i = 32 * cta + tid
    let v = x[i]
";

/// What the contents do on the last line of the body, in either pass, if they matter.
fn effect(body: &str) -> Option<String> {
    let folder = Folder::new();
    let text = format!("{DECLARATIONS}{}", body.replace("; ", "\n"));
    folder.write("case.sift", format!("{text}\n}}"));
    let effects = ["check case.sift", "check case.sift --no-sieve"].map(|line| {
        let (status, report) = folder.json(line);
        assert_eq!((status, &report["coverage"]), (0, &"all".into()), "{body}: {report}");
        let at = &report["depends_on"];
        assert_eq!(report["contents"], if at.is_null() { "any" } else { "given" });
        assert!(at.is_null() || at["line"] == text.lines().count(), "{body}: {at}");
        at["label"].as_str().map(str::to_owned)
    });
    assert_eq!(effects[0], effects[1], "{body}");
    effects[0].clone()
}

#[test]
fn values_that_only_become_other_values_do_not_matter() {
    for body in [
        "out[i] = v > 3 ? v * v : 0",
        "s[tid] = v; barrier cta; out[i] = s[31 - tid]",
        "s[tid] = 31 - tid; barrier cta; out[32 * cta + s[tid]] = v",
        "l[0] = v; l[1] = i; out[l[1]] = l[0]",
        "out[i] = shuffle_xor(v, 1) + warp_sum(v) + barrier_count(v > 3)",
        "atomic_add(total, v)",
        "total = 1",
        "if cta > 5 { out[v] = 1 }",
    ] {
        assert_eq!(effect(body), None, "{body}");
    }
}

#[test]
fn a_value_is_followed_to_an_address_by_every_way() {
    for path in [
        "let w = v",
        "s[tid] = v; barrier cta; let w = s[31 - tid]",
        "l[2] = v; barrier cta; let w = l[2]",
        "l[tid / 32] = v; let w = l[0]",
        "l[0] = v; let w = l[tid / 32]",
        "out[i] = v; let w = out[i]",
        "let w = shuffle_xor(v, 1)",
        "let w = popcount(ballot(v > 3))",
        "let w = barrier_count(v > 3)",
        "let w = atomic_xchg(out[i], 1)",
        "s[tid] = 0; atomic_add(s[tid], v); let w = s[tid]",
        "copy_async(s[tid..+1], x[i]); wait_all(); let w = s[tid]",
        "let w = 0; let next = 0; for k in 0..tid + 2 { w = next; next = v }",
    ] {
        let body = format!("{path}; out[i] = x[w]");
        assert_eq!(effect(&body).as_deref(), Some("goes into an address"), "{body}");
    }
}

#[test]
fn whatever_else_rests_on_values_is_named() {
    for (body, words) in [
        ("if v > 3 { out[i] = 1 }", "a branch"),
        ("assert v < 64", "an assertion"),
        ("out[i] = shuffle(i, v & 31)", "a lane"),
        ("atomic_cas(out[i], 0, 1)", "compare-and-swap"),
        ("store(total, v / 64, relaxed)", "volatile store"),
        ("total = v / 64", "no order"),
        ("out[cta] = v / 64", "no order"),
        ("if tid == 0 { total = v / 64 }", "no order"),
        ("s[0] = v / 64", "no order"),
        ("let junk = s[tid]; out[i] = v < 64 ? v : junk", "uninitialised"),
        (
            "shared full: mbarrier; mbarrier_init(full, 1) when tid == 0; barrier cta; \
             if tid == 0 { arrive(full, expect_tx=256) }; \
             if tid == 0 { tensor_load(s, map, [0], mbarrier=full);wait(full, 0) }",
            "tensor map",
        ),
    ] {
        let effect = effect(body);
        assert!(effect.as_ref().is_some_and(|it| it.contains(words)), "{body}: {effect:?}");
    }
}

#[test]
fn the_text_says_so_or_names_both_lines() {
    let folder = Folder::new();
    let any = "launch.toml: clean under all schedules, for any contents of the buffers\n";
    assert_eq!(folder.run("check launch.toml").stdout, any);
    folder.write("case.sift", format!("{DECLARATIONS}out[v] = 1\n}}"));
    let text = folder.run("check case.sift").stdout;
    assert!(text.contains("read on case.sift:9 goes into an address on case.sift:10"), "{text}");
    assert!(text.ends_with("case.sift: clean under all schedules, for this input\n"), "{text}");
}
