//! What needs no browser. `warpsift/tests/browser` holds the built module to the command.

use std::cell::RefCell;

use serde_json::{Value, json};

use crate::{EXAMPLES, respond};

/// The controls and the answer.
fn run(file: &str, text: &str, choices: Value) -> (Value, Value) {
    let request = json!({"run": {"file": file, "text": text, "view": "", "choices": choices}});
    let replies = RefCell::new(Vec::<Value>::new());
    let keep = |reply: &str| replies.borrow_mut().push(serde_json::from_str(reply).unwrap());
    respond(request.to_string().as_bytes(), &keep);
    let replies = replies.into_inner();
    (replies[0]["controls"].clone(), replies[replies.len() - 1]["answer"].clone())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn every_value_that_a_control_offers_is_understood() {
    let (file, text) = ("empty.sift", "option size = 1 | 2\nkernel empty block size {}\n");
    let (controls, _) = run(file, text, json!({}));
    let mut tried = 0;
    for control in list(&controls["groups"]).iter().flat_map(|group| list(&group["controls"])) {
        let key = control["key"].as_str().unwrap();
        for value in list(&control["values"]) {
            let (_, answer) = run(file, text, json!({key: value}));
            let is_refused = key == "set.barriers.warp.split" && value == "true";
            assert_eq!(answer["status"] == "Error", is_refused, "{key}={value}: {answer}");
            tried += 1;
        }
    }
    assert!(tried > 60, "{tried}");
}

#[test]
fn each_example_is_clean_and_a_swap_races_once_its_barrier_has_no_fence() {
    for (file, _, text) in EXAMPLES {
        assert_eq!(run(file, text, json!({})).1["status"], "Clean", "{file}");
    }
    let (file, _, text) = EXAMPLES[0];
    let (_, answer) = run(file, text, json!({"set.barriers.cta.fences": "none"}));
    assert_eq!(answer["status"], "Findings");
}

#[test]
fn a_choice_that_means_nothing_is_refused_and_keeps_a_control() {
    let (file, _, text) = EXAMPLES[0];
    for key in ["strcit", "set.gone"] {
        let (controls, answer) = run(file, text, json!({key: "true"}));
        assert_eq!(answer["status"], "Error");
        assert_eq!(list(&controls["groups"]).last().unwrap()["controls"][0]["key"], key);
    }
}

#[test]
fn a_mark_counts_as_the_editor_does() {
    let (_, answer) = run("a.sift", "// é😀\nkernel k block 1 { oops = 1 }", json!({}));
    let mark = &answer["marks"][0];
    assert_eq!((&mark["from"], &mark["to"]), (&json!(26), &json!(30)), "{answer}");
}
