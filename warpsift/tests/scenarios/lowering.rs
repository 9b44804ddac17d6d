//! Which cases a scenario gives, and what their programs hold.

use warpsift::ir::Op;

use crate::{operations, read};

const MATRIX: &str = "
    option size = 1 | 2
    option fixed = false | true
    kernel k block 32 * size {
        slot: barrier cta count=32 when fixed  // a comment, café
    }";

fn names(text: &str, settings: &[(&str, &str)]) -> Vec<String> {
    read(text, settings).unwrap().into_iter().map(|case| case.name).collect()
}

#[test]
fn options_make_a_matrix_from_which_a_setting_picks() {
    let all =
        ["size=1 fixed=false", "size=1 fixed=true", "size=2 fixed=false", "size=2 fixed=true"];
    assert_eq!(names(MATRIX, &[]), all);
    assert_eq!(names(MATRIX, &[("fixed", "true")]), [all[1], all[3]]);
}

#[test]
fn case_lines_replace_the_matrix_but_other_combinations_can_still_be_asked_for() {
    let text = format!("{MATRIX}\ncase \"bug\" size=1|2\ncase \"fix\" fixed\ntarget sm_80");
    assert_eq!(names(&text, &[]), ["bug, size=1", "bug, size=2", "fix"]);
    assert_eq!(names(&text, &[("case", "fix")]), ["fix"]);
    assert_eq!(names(&text, &[("size", "2"), ("fixed", "true")]), ["size=2 fixed=true"]);
}

#[test]
fn code_that_an_option_switches_off_is_not_in_the_program() {
    let cases = read(MATRIX, &[("size", "1")]).unwrap();
    assert!(operations(&cases[0]).is_empty());
    assert!(matches!(operations(&cases[1])[..], [Op::Barrier(_)]));
}

#[test]
fn a_barrier_spans_its_whole_statement_in_any_line_ending() {
    for text in [
        MATRIX.to_owned(),
        format!("\u{feff}{}", MATRIX.replace('\n', "\r\n").replace("    ", "\t")),
    ] {
        let case = read(&text, &[("fixed", "true")]).unwrap().remove(0);
        let program = &case.job.launches[0].module.program;
        let span = program.functions[0].blocks[0].instructions[0].origin.span();
        assert_eq!(&program.sources.files[0].text.as_ref().unwrap()[span], "barrier cta count=32");
    }
}

#[test]
fn a_scenario_still_reads_when_the_text_of_a_barrier_is_cut_out() {
    let cases = read(&MATRIX.replace("barrier cta count=32", ""), &[]).unwrap();
    assert!(cases.iter().all(|case| operations(case).is_empty()));
}

#[test]
fn a_setting_on_the_command_line_wins_over_the_scenarios_own() {
    let text = "set multiprocessors = 3\nkernel k block 1 {}";
    let multiprocessors =
        |settings| read(text, settings).unwrap()[0].job.target.limits.multiprocessors;
    assert_eq!(multiprocessors(&[]), 3);
    assert_eq!(multiprocessors(&[("limits.multiprocessors", "5")]), 5);
}

#[test]
fn a_condition_branches_only_to_guard_an_effect() {
    let blocks = |condition: &str| {
        let text = format!("global x: i32\nkernel k block 2 {{ x = {condition} }}");
        read(&text, &[]).unwrap()[0].job.launches[0].module.program.functions[0].blocks.len()
    };
    assert_eq!(blocks("tid == 0 && lane == 0"), 1);
    assert_eq!(blocks("tid == 0 && x == 0"), 4);
}
