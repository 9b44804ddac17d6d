//! The public suites, against the answers that their authors published.

use std::collections::BTreeMap;

use warpsift_models::litmus::{Coverage, Question};
use warpsift_readers::{Input, litmus};

#[test]
fn every_published_answer_is_ours() {
    let Some(folder) = crate::skip::shared("litmus") else { return };
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let mut models = BTreeMap::new();
    let (mut rows, mut wrong) = (0, Vec::new());
    for row in table.lines().filter(|row| row.contains(".litmus\t")) {
        let [file, model, question, expected] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("a row without four columns: {row}");
        };
        let model = models.entry(model).or_insert_with(|| litmus::built_in_model(model).unwrap());
        let answer = Input::open(&folder.join(file))
            .and_then(|input| litmus::read(&input))
            .and_then(|test| {
                test.answer(model, Question::named(question).unwrap(), &Default::default())
            })
            .map(|answer| (answer.holds, answer.coverage));
        if answer != Ok((expected == "1", Coverage::All)) {
            wrong.push(format!("{row}: {:?}", answer.map_err(|error| error.to_string())));
        }
        rows += 1;
    }
    assert!(
        rows > 0 && wrong.is_empty(),
        "{} of {rows} differ:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
}
