//! What a report says of places, elements, values and waits.

use crate::folder::Folder;

fn report(scenario: &str) -> String {
    let folder = Folder::new();
    folder.write("a.sift", scenario);
    let run = folder.run("check a.sift");
    assert_eq!(run.status, 1, "{run:?}");
    run.stdout
}

fn assert_says(report: &str, parts: &[&str]) {
    for part in parts {
        assert!(report.contains(part), "no {part:?} in\n{report}");
    }
}

#[test]
fn races_through_one_helper_are_told_apart_by_their_calls() {
    let folder = Folder::new();
    folder.write(
        "a.sift",
        "fn put(row) { row[tid] = 1 }
        fn get(row) { return row[tid ^ 32] }
        kernel twice block 64 {
            shared rows: i32[2][64]
            put(rows[0])
            let x = get(rows[0])
            barrier cta
            put(rows[1])
            assert get(rows[1]) == x
        }",
    );
    let (_, report) = folder.json("check a.sift");
    let stacks = |finding: &serde_json::Value| {
        [0, 1].map(|side| {
            [0, 1].map(|it| finding["accesses"][side]["stack"][it]["line"].as_u64().unwrap())
        })
    };
    let stacks = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(stacks));
    assert_eq!(stacks, [[[1, 5], [2, 6]], [[1, 8], [2, 9]]]);
    let text = folder.run("check a.sift").stdout;
    assert_says(&text, &["(1) is inside this call", "`barrier cta` between lines 8 and 9"]);
}

#[test]
fn two_accesses_on_one_line_are_shown_as_instructions() {
    let folder = Folder::new();
    folder.write("racy.ptx", folder.read("racy.ptx").replace(".loc\t1 7 5", ".loc\t1 5 5"));
    let text = folder.run("check racy.toml").stdout;
    assert_says(&text, &["(1) is `st.shared.u32", "(2) is `ld.shared.u32", "at racy.ptx:"]);
}

#[test]
fn an_element_has_its_coordinates_and_a_value_its_type() {
    for ty in ["f16", "bf16", "f32", "f64"] {
        let text = report(&format!(
            "global x: {ty}[2][3] = 0.5\nglobal out: {ty}
            kernel k block 64 {{
                if tid == 0 {{ x[1][2] = 2.5 }}
                if tid == 32 {{ out = x[1][2] }}
            }}"
        ));
        assert_says(&text, &["`x[1][2]` can be read", "reads 0.5 instead of 2.5"]);
    }
}

#[test]
fn threads_of_two_launches_are_told_apart() {
    let text = report(
        "global x: i32\nkernel put { x = 2 * x + 1 }
        launch put() block 1 stream 1\nlaunch put() block 1 stream 2",
    );
    assert_says(&text, &["(1) launch 1", "(2) launch 2", "have launch 2 follow launch 1"]);
}

#[test]
fn a_hang_has_the_value_awaited_the_value_held_and_who_could_write_it() {
    for (test, awaited) in
        [(">= 3", "count >= 3"), ("== 0", "count == 0"), ("& 4 != 0", "(count & 0x4) != 0")]
    {
        let text = report(&format!(
            "global count: i32 = 2\nglobal never: i32
            kernel k block 64 {{
                if tid == 0 {{ spin until load(count, acquire) {test} }}
                barrier cta
                if tid == 32 {{ store(count, never, release) }}
            }}"
        ));
        let spin = format!("thread 0 spins here until `{awaited}`, but it holds 2");
        assert_says(&text, &[&spin, "could write `count`", "(3) waits for (1)"]);
    }
}

#[test]
fn an_array_of_compiled_code_has_the_shape_and_type_that_its_source_declares() {
    let folder = Folder::new();
    let element = |declaration: &str| {
        let source = folder.read("kernel.cu");
        folder.edit("kernel.cu", "int tile[64]", declaration);
        let message = folder.json("check racy.toml").1["findings"][0]["message"].take();
        folder.write("kernel.cu", source);
        message.as_str().unwrap().split('`').nth(1).unwrap().to_owned()
    };
    let index: usize = element("int tile[64]")[5..].trim_end_matches(']').parse().unwrap();
    let row = format!("tile[{}][{}]", index / 16, index % 16);
    assert_eq!(element("float other[3], tile[ROWS][2 * 8]"), row);
    // This does not agree with the code's 256 bytes.
    assert_eq!(element("int tile[3][16]"), format!("tile[{index}]"));
}

#[test]
fn with_no_source_at_hand_a_cure_is_still_placed_between_its_lines() {
    let folder = Folder::new();
    std::fs::remove_file(folder.path("kernel.cu")).unwrap();
    let text = folder.run("check racy.toml").stdout;
    assert_says(&text, &["put `bar.sync 0` before line", "between lines 5 and 7"]);
}

#[test]
fn a_profile_counts_the_check_of_help_apart() {
    let folder = Folder::new();
    folder.write(
        "a.sift",
        "global out: i32[64]
        kernel swap block 64 {
            shared a: i32[64]
            a[tid] = 1
            out[tid] = a[tid ^ 32]
        }",
    );
    assert_says(&folder.run("check a.sift --profile").stderr, &[" s in the check of help"]);
    folder.edit("a.sift", "= 1\n", "= 1\nbarrier cta\n");
    assert_says(&folder.run("check a.sift --profile").stderr, &[" s in the fast pass\n"]);
}
