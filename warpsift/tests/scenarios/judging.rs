//! Each kind of claim can pass, and can fail.

use warpsift::Input;
use warpsift::scenario::Grade;

use crate::grade;

/// Two warps swap values. With no barrier that races, and the assertion can fail.
fn result(barriers: u32, claims: &str) -> Grade {
    let text = format!(
        "kernel swap block 64 {{
            shared cells: i32[64]
            start: cells[tid] = 0
            barrier cta
            write: cells[tid] = 1
            if {barriers} > 0 {{ first: barrier cta }}
            if {barriers} > 1 {{ barrier cta }}
            if tid == 64 {{ spare: cells[0] = 2 }}
            read: assert cells[tid ^ 32] == 1
        }}
        {claims}"
    );
    grade(&Input::new("swap.sift", &text))[0].result
}

#[test]
fn a_true_claim_passes_and_a_false_one_beside_it_fails() {
    let pairs = [
        (1, "clean", "race"),
        (0, "race", "clean"),
        (0, "race(RAW)", "race(WAW)"),
        (0, "race(write, read)", "race(start, read)"),
        (0, "deadlock or race", "deadlock and race"),
        (0, "race and no deadlock", "race and no race"),
        (0, "race", "stale-read"),
        (1, "needed first", "redundant first"),
        (2, "redundant first", "needed first"),
        (2, "redundant first", "redundant write"),
        (1, "strict clean", "strict race"),
        (1, "clean", "note(early-exit)"),
        (1, "clean", "refused"),
        (0, "race(cause=unordered)", "race(cause=in-flight)"),
        (0, "race(effect=assertion)", "race(effect=output)"),
        (0, "race(reads=0)", "race(reads=1)"),
        (0, "maybe race and maybe assertion", "maybe race(WAW) and maybe assertion"),
        (1, "maybe race", "race"),
        (0, "race in every schedule", "race in some schedules"),
        (1, "unreached spare", "unreached first"),
    ];
    for (barriers, holds, does_not) in pairs {
        assert_eq!(result(barriers, &format!("expect {holds}")), Grade::Passed, "{holds}");
        assert_eq!(result(barriers, &format!("expect {does_not}")), Grade::Failed, "{does_not}");
    }
}

#[test]
fn a_case_that_no_expectation_covers_fails() {
    assert_eq!(result(1, "expect clean when false"), Grade::Failed);
    assert_eq!(result(1, "expect race when false\nexpect clean otherwise"), Grade::Passed);
}

#[test]
fn a_launch_that_is_too_large_passes_only_as_refused() {
    let result = |claim| {
        grade(&Input::new("a.sift", &format!("kernel k block 2048 {{}}\nexpect {claim}")))[0].result
    };
    assert_eq!([result("refused"), result("clean")], [Grade::Passed, Grade::Error]);
}

#[test]
fn a_misspelt_kind_is_an_error_with_a_suggestion() {
    let input = Input::new("a.sift", "kernel k block 1 {}\nexpect no dedlock");
    let problem = "a.sift:2:11: no finding is called `dedlock`; did you mean `deadlock`?";
    assert_eq!(grade(&input)[0].problems, [problem]);
}

#[test]
fn a_finding_that_depends_on_who_comes_first_is_in_some_schedules_only() {
    let result = |claim: &str| {
        let text = format!(
            "global count: i32
            kernel k grid 2 block 1 cooperative {{
                atomic_add(count, 1, release)
                spin until load(count, acquire) >= 2
                if cta == 0 {{ store(count, 0, release) }}
            }}
            expect deadlock in {claim}"
        );
        grade(&Input::new("a.sift", &text))[0].result
    };
    assert_eq!(["some schedules", "every schedule"].map(result), [Grade::Passed, Grade::Failed]);
}

#[test]
fn a_misspelt_cause_is_an_error_with_a_suggestion() {
    let input = Input::new("a.sift", "kernel k block 1 {}\nexpect race(cause=unfensed)");
    let problem = "a.sift:2:19: no cause is called `unfensed`; did you mean `unfenced`?";
    assert_eq!(grade(&input)[0].problems, [problem]);
}
