//! warpsift for a browser: a request in JSON goes in, and replies in JSON come out.
//!
//! The page knows nothing of languages, targets or verdicts. It shows the controls and the HTML
//! that it is sent, and sends back the text and what was chosen.

mod controls;
#[cfg(any(target_family = "wasm", clippy))]
mod exports;
mod marks;
mod state;
#[cfg(test)]
mod tests;
mod views;

use serde::{Deserialize, Serialize};
use warpsift::learn::Lesson;
use warpsift_readers::sift::summary;

use controls::Controls;
use state::State;
use views::Answer;

const EXAMPLES: [(&str, &str, &str); 4] = [
    ("swap.sift", "A scenario: two warps swap values", include_str!("../examples/swap.sift")),
    ("swap.ptx", "PTX: the same swap", include_str!("../examples/swap.ptx")),
    ("swap.ll", "LLVM IR for AMD: the same swap", include_str!("../examples/swap.ll")),
    (
        "message.litmus",
        "A litmus test: a flag publishes data",
        include_str!("../../examples/litmus/message.litmus"),
    ),
];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    Examples,
    Run(State),
    Judge { lesson: String, text: String },
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Controls(Controls),
    Progress(String),
    /// This or an answer is the last reply to a request.
    Examples(Vec<Example>),
    Answer(Answer),
}

#[derive(Serialize)]
struct Example {
    group: &'static str,
    file: String,
    title: String,
    text: &'static str,
}

/// Calls `send` with each reply as soon as it is known.
pub fn respond(request: &[u8], send: &dyn Fn(&str)) {
    let send = |reply: Reply| send(&warpsift::render::json_line(&reply));
    send(match serde_json::from_slice(request) {
        Ok(Request::Examples) => Reply::Examples(examples()),
        Ok(Request::Run(state)) => {
            Controls::of(&state).map(Reply::Controls).into_iter().for_each(&send);
            Reply::Answer(views::answer(&state, &|progress| send(Reply::Progress(progress))))
        }
        Ok(Request::Judge { lesson, text }) => Reply::Answer(match Lesson::named(&lesson) {
            Ok(lesson) => views::judge(&lesson, &text),
            Err(error) => Answer::of_error(&error),
        }),
        Err(error) => {
            Reply::Answer(Answer::of_error(&warpsift::ir::InputError::new(error.to_string())))
        }
    });
}

fn examples() -> Vec<Example> {
    let own = EXAMPLES.map(|(file, title, text)| Example {
        group: "Start here",
        file: file.to_owned(),
        title: title.to_owned(),
        text,
    });
    let built_in = warpsift_scenarios::all().into_iter().map(|entry| Example {
        group: if entry.path.starts_with("lessons") { "Lessons" } else { "Public reports" },
        file: format!("{}.sift", entry.name),
        title: summary(entry.text).replace('`', ""),
        text: entry.text,
    });
    own.into_iter().chain(built_in).collect()
}
