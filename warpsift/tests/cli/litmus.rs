//! `warpsift litmus`.

use serde_json::json;

use crate::folder::Folder;

const SCENARIO: &str = "
target sm_90
option fixed = false | true
global data: i32[1] = 0
global flag: i32[1] = 0
global seen: i32[1] = 0
kernel pass grid 2 block 32 {
    if tid == 0 && cta == 0 {
        data[0] = 42
        if fixed { fence device }
        store(flag[0], 1, relaxed)
    }
    if tid == 0 && cta == 1 {
        while load(flag[0], acquire) == 0 {}
        seen[0] = data[0]
    }
}
assert seen[0] == 42
";

fn examples() -> Folder {
    let folder = Folder::new();
    folder.write("mp.litmus", include_str!("../../../examples/litmus/message.litmus"));
    folder.write("sb.litmus", include_str!("../../../examples/litmus/store-buffering.litmus"));
    folder.write("tso.cat", include_str!("../../../examples/litmus/tso.cat"));
    folder.write("pass.sift", SCENARIO);
    folder
}

#[test]
fn json_has_the_contracts_fields() {
    let (status, record) = examples().json("litmus sb.litmus --model tso.cat --question condition");
    let wanted = json!({"file": "sb.litmus", "model": "tso.cat", "question": "condition", "answer": false, "coverage": "all"});
    assert_eq!((status, record), (0, wanted));
}

#[test]
fn any_number_of_jobs_gives_the_same_lines() {
    let folder = examples();
    let run = |flags: &str| {
        folder.run(&format!("litmus mp.litmus sb.litmus --format json {flags}")).stdout
    };
    assert_eq!(run("--jobs 1").lines().count(), 2);
    assert_eq!(run("--jobs 1"), run("--jobs 2"));
}

#[test]
fn sequentially_consistent_accesses_forbid_store_buffering_on_both_vendors() {
    let folder = Folder::new();
    let program = "option put = seq_cst | release
        global flags: i32[2]
        global winner: i32
        kernel contend grid 2 block 1 {
            store(flags[cta], 1, put)
            if load(flags[1 - cta], put == seq_cst ? seq_cst : acquire) == 0 { winner = cta }
        }";
    folder.write("contend.sift", program);
    for target in ["sm_90", "gfx942"] {
        let is_race_free = |put| {
            let flags = format!("--target {target} --set put={put} --question race-free");
            folder.json(&format!("litmus contend.sift {flags}")).1["answer"].as_bool()
        };
        assert_eq!(["seq_cst", "release"].map(is_race_free), [Some(true), Some(false)], "{target}");
    }
}

#[test]
fn a_stopped_search_gives_no_answer_from_a_model_or_the_machine() {
    use warpsift::litmus::{Judge, Request, read};
    let input = warpsift_readers::Input::open(&examples().path("mp.litmus")).unwrap();
    let (test, monitor) =
        (read(&input).unwrap(), std::sync::Arc::<warpsift_sim::Monitor>::default());
    let question = warpsift_models::litmus::Question::Condition;
    let request = Request { question, lists_outcomes: true, explains: true };
    let machine = Judge::Machine(warpsift_models::targets::named("sm_90").unwrap().into());
    let judges = [Judge::named("ptx").unwrap(), machine];
    let answers = || judges.each_ref().map(|it| it.rule(&test, request, &monitor).unwrap().holds());
    assert_eq!(answers(), [Some(false); 2]);
    monitor.stop.store(true, std::sync::atomic::Ordering::Relaxed);
    assert_eq!(answers(), [None; 2]);
}

#[test]
fn a_bad_file_does_not_hide_the_others() {
    let run = examples().run("litmus missing.litmus mp.litmus --question race-free");
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("missing.litmus") && run.stdout.contains("race-free is false"));
}

#[test]
fn a_model_of_another_dialect_is_refused() {
    let run = examples().run("litmus mp.litmus --model vulkan");
    assert!(run.status == 2 && run.stderr.contains("is not for this dialect"), "{run:?}");
}

#[test]
fn a_picture_shows_the_cycle_and_keeps_names_as_text() {
    let folder = examples();
    folder.edit("mp.litmus", "PTX message", "PTX <script>&\u{1b}");
    let run = folder.run("litmus mp.litmus --svg mp.svg");
    let svg = folder.read("mp.svg");
    assert_eq!(svg.matches("url(#fault-tip)").count(), 4);
    assert!(
        svg.contains("script")
            && !svg.contains("<script")
            && !(svg + &run.stdout).contains('\u{1b}')
    );
    assert_eq!(folder.run("litmus mp.litmus --svg mp.litmus").status, 2);
}

#[test]
fn an_include_is_found_beside_its_file_and_read_once() {
    let folder = examples();
    folder.write("own.cat", "include \"own.cat\" include \"tso.cat\"");
    assert_eq!(folder.json("litmus sb.litmus --model own.cat").1["answer"], false);
}

#[test]
fn a_scenario_is_judged_by_its_targets_model() {
    let folder = examples();
    for (target, model) in [("sm_90", "ptx"), ("gfx942", "amdgpu")] {
        for (fixed, question) in
            [(false, "condition"), (true, "condition"), (false, "race-free"), (true, "race-free")]
        {
            let line = format!(
                "litmus pass.sift --target {target} --set fixed={fixed} --question {question}"
            );
            let (_, record) = folder.json(&line);
            assert_eq!(
                (&record["model"], &record["answer"]),
                (&json!(model), &json!(fixed)),
                "{line}: {record}"
            );
        }
    }
}

#[test]
fn what_the_axioms_do_not_cover_in_a_scenario_is_an_error() {
    let folder = examples();
    folder.edit("pass.sift", "seen[0] = data[0]", "seen[data[0]] = 1");
    let run = folder.run("litmus pass.sift");
    assert!(run.status == 2 && run.stderr.contains("the axioms do not cover"), "{run:?}");
}
