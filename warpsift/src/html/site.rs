//! The course, the public reports and the explanations, as a static site.

use askama::Template;
use warpsift_ir::InputError;
use warpsift_readers::sift::summary;
use warpsift_scenarios::Entry;
use warpsift_sim::Options;

use super::listing::Listing;
use super::text::Prose;
use super::{Page, Section};
use crate::Loader;
use crate::learn::{Lesson, Topic, paragraphs};

#[derive(Clone, Copy)]
pub struct Site {
    /// Whether the files that `tools/build-site` makes lie beside the pages.
    pub has_playground: bool,
}

#[derive(Template)]
#[template(path = "html/index.html")]
struct Index {
    site: Site,
    lessons: Vec<(&'static str, Prose)>,
    reports: Vec<(&'static str, Prose)>,
}

#[derive(Template)]
#[template(path = "html/lesson.html")]
struct LessonView<'a> {
    site: Site,
    lesson: &'a Lesson,
    introduction: Vec<Prose>,
    listing: Listing,
    question: Prose,
    /// Each with whether it is right.
    choices: Vec<(Prose, bool)>,
    why: Prose,
    table: String,
    shown: Option<(String, Section)>,
    task: Prose,
    exercise: Listing,
    report: Prose,
    about_report: Option<Prose>,
    next: Option<&'static str>,
}

/// Prose, then a program.
#[derive(Template)]
#[template(path = "html/article.html")]
struct Article {
    heading: Option<&'static str>,
    paragraphs: Vec<Prose>,
    link: Option<String>,
    /// Each an address in the site, and its words.
    related: Vec<(String, Prose)>,
    listing: Listing,
}

/// Each file's name and contents.
pub fn files(
    options: &Options,
    has_playground: bool,
) -> Result<Vec<(String, Vec<u8>)>, InputError> {
    let (site, lessons) = (Site { has_playground }, Lesson::all());
    let mut reports = warpsift_scenarios::all();
    reports.retain(|entry| entry.path.starts_with("reports"));
    let index = Index {
        site,
        lessons: lessons.iter().map(|lesson| (lesson.name, Prose::new(&lesson.title))).collect(),
        reports: reports.iter().map(|it| (it.name, Prose::new(summary(it.text)))).collect(),
    };
    let index = Page::new("GPU memory ordering, by example", vec![Section::of(&index)]);
    let mut pages = vec![("index", index), ("explanations", explanations())];
    for lesson in &lessons {
        let next = lessons.get(lesson.number).map(|next| next.name);
        pages.push((lesson.name, lesson_page(site, lesson, next, options)?));
    }
    for entry in reports {
        pages.push((entry.name, report_page(site, entry, &lessons, options)?));
    }
    let file = |(name, page)| (format!("{name}.html"), Page { site: Some(site), ..page }.render());
    let exercises = lessons.iter().map(|it| (format!("{}.sift", it.name), it.exercise.faulty()));
    let files = pages.into_iter().map(file).chain(exercises);
    Ok(files.map(|(name, text)| (name, text.into_bytes())).collect())
}

fn lesson_page(
    site: Site,
    lesson: &Lesson,
    next: Option<&'static str>,
    options: &Options,
) -> Result<Page, InputError> {
    let trial = lesson.run(options)?;
    let file = format!("{}.sift", lesson.name);
    let shown = trial.shown.as_ref();
    let view = LessonView {
        site,
        lesson,
        introduction: Prose::all(&lesson.introduction),
        listing: Listing::after_prose("the program", &lesson.program),
        question: Prose::new(&lesson.question),
        choices: lesson
            .choices
            .iter()
            .map(|it| (Prose::new(&it.text), trial.bears_out(it)))
            .collect(),
        why: Prose::new(&lesson.why),
        table: trial.table(),
        shown: shown
            .map(|(case, it)| (case.clone(), Section::of_finding(&it.finding, Some(it), None))),
        task: Prose::new(&lesson.task()),
        exercise: Listing::after_prose(&file, &lesson.exercise.faulty()),
        report: Prose::new(summary(lesson.report.text)),
        about_report: lesson.about_report.as_deref().map(Prose::new),
        next,
    };
    let title = format!("{}. {}", lesson.number, lesson.title.replace('`', ""));
    Ok(Page::new(title.trim_end_matches('.'), vec![Section::of(&view)]))
}

fn report_page(
    site: Site,
    entry: Entry,
    lessons: &[Lesson],
    options: &Options,
) -> Result<Page, InputError> {
    let playground = site.has_playground.then(|| {
        (format!("playground.html#example={}", entry.name), Prose::new("Open in the playground"))
    });
    let teaching = lessons.iter().filter(|lesson| lesson.report == entry).map(|lesson| {
        let words = format!("Lesson {}. {}", lesson.number, lesson.title);
        (format!("{}.html", lesson.name), Prose::new(&words))
    });
    let (links, text): (Vec<String>, Vec<String>) =
        paragraphs(entry.text).into_iter().skip(1).partition(|text| text.starts_with("https://"));
    let article = Article {
        heading: None,
        paragraphs: Prose::all(&text),
        link: links.first().and_then(|text| text.split(' ').next()).map(str::to_owned),
        related: playground.into_iter().chain(teaching).collect(),
        listing: Listing::after_prose(entry.path, entry.text),
    };
    let mut page = Page::new(&summary(entry.text).replace('`', ""), vec![Section::of(&article)]);
    for mut case in Loader::default().load(entry.name)? {
        let (outcome, replays) = case.illustrate(options);
        page.add_check(&outcome, &replays, &[]);
    }
    Ok(page)
}

fn explanations() -> Page {
    let article = |topic: Topic| {
        let explanation = topic.explanation();
        let difference = explanation.example.difference();
        Section::of(&Article {
            heading: Some(topic.name()),
            paragraphs: Prose::all(&explanation.paragraphs),
            link: None,
            related: Vec::new(),
            listing: Listing::after_prose("an example (-) and its fix (+)", &difference),
        })
    };
    Page::new("Findings and notes", Topic::all().map(article).collect())
}
