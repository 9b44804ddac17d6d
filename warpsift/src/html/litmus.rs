//! A litmus test's answer: the verdict, the outcomes that are allowed, and the reason.

use askama::Template;
use warpsift_models::litmus::{Coverage, Question, Test};

use crate::litmus::{Ruling, reasons, state_line, svg, verdict};
use crate::render::printable;

#[derive(Template)]
#[template(path = "html/litmus.html")]
pub struct View {
    heading: String,
    verdict: String,
    condition: Option<String>,
    /// Already escaped.
    svg: Option<String>,
    is_svg_forbidden: bool,
    reasons: String,
    outcomes: Vec<String>,
    may_be_more: bool,
}

impl View {
    pub fn new(heading: &str, test: &Test, ruling: &Ruling) -> Self {
        let shown = |text: &str| printable(text).into_owned();
        let condition = test.condition.as_ref().filter(|_| ruling.question == Question::Condition);
        let states = ruling.outcomes.iter().flat_map(|outcomes| &outcomes.states);
        View {
            heading: shown(heading),
            verdict: shown(&verdict(test, ruling)),
            condition: condition.map(|condition| shown(&condition.text)),
            svg: ruling.execution().map(|execution| svg(test, ruling.question, execution)),
            is_svg_forbidden: ruling.answer.witness.is_none(),
            reasons: shown(&reasons(test, ruling).join("\n")),
            outcomes: states.map(|state| shown(&state_line(test, state))).collect(),
            may_be_more: ruling.outcomes.iter().any(|it| it.coverage != Coverage::All),
        }
    }
}
