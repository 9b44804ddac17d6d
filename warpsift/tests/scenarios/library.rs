//! Every scenario in the repository does what it says.

use warpsift::Input;
use warpsift::models::targets;
use warpsift_readers::sift::summary;

use crate::assert_all_pass;

fn examples<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = page.split("```").filter_map(|block| block.strip_prefix(language));
    blocks.collect()
}

fn scenarios_in(folder: &str) -> impl Iterator<Item = Input> {
    let folder = format!("{}/tests/scenarios/{folder}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_dir(folder).unwrap().map(|file| Input::open(&file.unwrap().path()).unwrap())
}

#[test]
fn every_case_of_the_library_meets_its_expectation() {
    assert_all_pass(
        warpsift_scenarios::all().iter().map(|entry| Input::new(entry.path, entry.text)),
    );
}

#[test]
fn every_example_of_the_manual_meets_its_expectation() {
    let examples = examples(include_str!("../../../docs/scenarios.md"), "sift");
    let input = |(number, text)| Input::new(&format!("example-{number}.sift"), text);
    assert_all_pass((1..).zip(examples).map(input));
}

#[test]
fn every_construct_of_the_language_computes_what_it_should() {
    assert_all_pass(scenarios_in("language"));
}

#[test]
fn every_rule_tells_its_bugs_from_their_fix() {
    assert_all_pass(scenarios_in("rules"));
}

#[test]
fn the_manual_lists_every_report_with_its_link() {
    let page = include_str!("../../../docs/reports.md");
    for entry in warpsift_scenarios::all().iter().filter(|entry| entry.path.starts_with("reports"))
    {
        let link = entry.text.split_whitespace().find(|word| word.starts_with("https://")).unwrap();
        let row = page.lines().find(|line| line.starts_with(&format!("| `{}` |", entry.name)));
        assert!(row.is_some_and(|row| row.contains(link)), "{}", entry.name);
        assert!(summary(entry.text).ends_with('.'), "{}", entry.name);
    }
}

#[test]
fn the_manual_names_every_target_and_field_and_its_target_file_is_valid() {
    let page = include_str!("../../../docs/targets.md");
    let example = targets::parse("small.toml", &examples(page, "toml")[0].into()).unwrap();
    assert_eq!(example.limits.multiprocessors, 2);
    let fields = targets::fields(&example).into_iter().map(|(key, _)| {
        match key.split('.').collect::<Vec<_>>()[..] {
            ["barriers", _, field] => format!("barriers.KIND.{field}"),
            _ => key,
        }
    });
    for name in fields.chain(targets::built_in().into_iter().map(|target| target.name)) {
        assert!(page.contains(&format!("`{name}`")), "{name}");
    }
}
