//! The `.cat` language.

use warpsift_models::cat::Model;
use warpsift_models::litmus::Test;
use warpsift_readers::{Input, litmus};

use crate::{ask, model, outcomes, ptx};

fn own(text: &str) -> Model {
    litmus::read_model(&Input::new("m.cat", text)).unwrap_or_else(|error| panic!("{error}"))
}

fn error(text: &str) -> String {
    litmus::read_model(&Input::new("m.cat", text)).map(drop).unwrap_err().to_string()
}

/// Has store buffering, message passing and two writes to one place.
fn mixture() -> Test {
    let threads = [
        (0, "st.weak x, 1; st.weak y, 1; ld.weak r0, z"),
        (1, "st.weak z, 1; ld.weak r0, y; ld.weak r1, x; st.weak x, 2"),
    ];
    ptx(&threads, "")
}

#[test]
fn every_way_to_write_sequential_consistency_gives_its_outcomes() {
    let wanted = outcomes(&mixture(), &model("sc"));
    assert!(wanted.len() < outcomes(&mixture(), &own("Anything")).len());
    for text in [
        "SC \"title\" include \"cos.cat\" (* a (* nested *) note *) acyclic po | rf | co | fr as sc",
        "let all = po | rf | co | rf^-1; co\nirreflexive all+",
        "let rec hb = po | rf | co | fr | hb; hb\nirreflexive hb",
        "let rec a = po | b; a and b = rf | co | fr | a\nempty (a | b; b; b; b) & id\nacyclic b",
        "let star(r) = let rec s = id | s; r in s\nlet rec hb = po | rf | co | fr | star(hb); hb\nirreflexive hb",
        "let both f (a, b) = f a | f b\nacyclic both (fun r -> r & _ * _) (po | rf, co | fr)",
        "procedure order(r) = acyclic r | po end call order(rf | co | fr)",
        "acyclic ~(~po & ~rf & ~co) | try missing with fr",
        "if \"weak\" empty 0 else acyclic po | [W]; rf; [range(rf)] | co | fr end",
        "with all from linearisations(M \\ IW, po | rf | co | fr)",
        "with turn from orientations(M * M) empty (po | rf | co | fr) \\ turn",
    ] {
        assert_eq!(outcomes(&mixture(), &own(text)), wanted, "{text}");
    }
}

#[test]
fn a_check_that_wants_pairs_is_not_failed_before_they_are_chosen() {
    let test =
        ptx(&[(0, "st.weak x, 1"), (1, "ld.weak r0, x; ld.weak r1, x")], "locations [1:r0; 1:r1]");
    assert_eq!(outcomes(&test, &own("~empty rf \\ (IW * R)")), [[0, 1], [1, 0], [1, 1]]);
    assert_eq!(outcomes(&test, &own("empty R \\ range([W \\ IW]; rf)")), [[1, 1]]);
}

#[test]
fn a_flag_marks_executions_and_forbids_none() {
    let test = ptx(&[(0, "st.weak x, 1"), (1, "ld.weak r0, x")], "locations [1:r0]");
    for (text, is_race_free) in
        [("undefined_unless empty conflict as dataRace", false), ("flag ~empty rmw as race", true)]
    {
        assert_eq!(ask(&test, &own(text), "race-free"), is_race_free);
        assert_eq!(outcomes(&test, &own(text)), [[0], [1]]);
    }
}

#[test]
fn a_model_can_extend_a_built_in_one() {
    let extended = own(
        "include \"ptx.cat\"\nacyclic po | rf | co | fr\nempty (W * W & loc) \\ (id | either-way(co))",
    );
    assert_eq!(outcomes(&mixture(), &extended), outcomes(&mixture(), &model("sc")));
}

#[test]
fn mistakes_are_placed_and_named() {
    assert_eq!(error("acyclic po | rff"), "m.cat:1:14: `rff` is not defined");
    assert_eq!(error("acyclic W; po"), "m.cat:1:9: expected a relation, found a set");
    assert_eq!(
        error("let rec a = po \\ a"),
        "m.cat:1:13: a recursive name may not be subtracted or complemented"
    );
    assert_eq!(error("enum Kinds = 'a"), "m.cat:1:1: `enum` is not supported");
    assert_eq!(error("include \"nowhere.cat\""), "m.cat:1:9: cannot find `nowhere.cat`");
}

#[test]
fn a_model_that_never_stops_expanding_is_refused() {
    assert!(error("let f(g) = g(g) let x = f(f)").ends_with("more than 300 deep"));
    let doubling = (0..40).map(|it| format!("let f{}(r) = f{it}(r) | f{it}(r)\n", it + 1));
    let text = format!("let f0(r) = r\n{}acyclic f40(po)", doubling.collect::<String>());
    assert!(error(&text).ends_with("expands to over 50000 terms"));
}
