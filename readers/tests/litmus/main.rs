//! Litmus tests and `.cat` models, from their text to their answers.

mod cat;
mod dialects;
mod models;
mod published;
#[path = "../support/skip.rs"]
mod skip;
mod termination;

use warpsift_models::cat::Model;
use warpsift_models::litmus::{Coverage, Question, Test};
use warpsift_readers::{Input, litmus};

fn read(text: &str) -> Test {
    litmus::read(&Input::new("t.litmus", text)).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// A table with these headings, and each thread's instructions separated by `;`.
fn table(start: &str, threads: &[(String, &str)], end: &str) -> Test {
    let column = |(index, (place, code)): (usize, &(String, &str))| {
        [format!("P{index}@{place}")]
            .into_iter()
            .chain(code.split(';').map(str::to_owned))
            .collect()
    };
    let columns: Vec<Vec<_>> = threads.iter().enumerate().map(column).collect();
    let row = |at: usize| {
        let cells = columns.iter().map(|column| column.get(at).map_or("", String::as_str));
        cells.collect::<Vec<_>>().join(" | ") + " ;\n"
    };
    let rows: String = (0..columns.iter().map(Vec::len).max().unwrap()).map(row).collect();
    read(&format!("{start}\n{rows}{end}"))
}

/// Each thread is given with its CTA.
fn ptx(threads: &[(u32, &str)], end: &str) -> Test {
    let threads: Vec<_> =
        threads.iter().map(|&(cta, code)| (format!("cta {cta},gpu 0"), code)).collect();
    table("PTX t {}", &threads, end)
}

fn model(name: &str) -> Model {
    litmus::built_in_model(name).unwrap()
}

/// An answer that rests on no bound.
fn ask(test: &Test, model: &Model, question: &str) -> bool {
    let answer =
        test.answer(model, Question::named(question).unwrap(), &Default::default()).unwrap();
    assert_eq!(answer.coverage, Coverage::All);
    answer.holds
}

fn holds(test: &Test, name: &str) -> bool {
    ask(test, &model(name), "condition")
}

fn outcomes(test: &Test, model: &Model) -> Vec<Vec<i32>> {
    let outcomes = test.outcomes(model, &Default::default()).unwrap();
    assert_eq!(outcomes.coverage, Coverage::All);
    outcomes.states.into_iter().collect()
}
