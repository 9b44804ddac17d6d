//! A pass that is another program: it reads one JSON line for each sequence, and writes one back.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use warpsift_ir::InputError;
use warpsift_sim::Monitor;

use super::{Answer, Sequence};
use crate::process::Family;
use crate::render::json_line;

const PATIENCE: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(50);
const MOST_BYTES: u64 = 1 << 26;
/// How much of a bad answer an error repeats.
const SHOWN_CHARACTERS: usize = 200;

/// The pass's input, and the lines of its output.
type Pipes = (ChildStdin, Receiver<Vec<u8>>);

/// It lives until this is dropped.
pub struct Process {
    _family: Family,
    /// Once one exchange has failed, all later ones do, since the answers may be out of step.
    pipes: Mutex<Result<Pipes, InputError>>,
    monitor: Arc<Monitor>,
}

impl Process {
    /// Starts a shell command, which keeps our stderr.
    pub fn start(command: &str) -> Result<Process, InputError> {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut family = Family::start(shell, None)
            .map_err(|error| InputError::new(format!("cannot start the pass: {error}")))?;
        let (input, output) = family.take_pipes().expect("both are piped");
        let (sender, answers) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            let mut output = BufReader::new(output);
            let line = || {
                let mut line = Vec::new();
                let length = output.by_ref().take(MOST_BYTES).read_until(b'\n', &mut line);
                length.is_ok_and(|length| length > 0).then_some(line)
            };
            std::iter::from_fn(line).try_for_each(|line| sender.send(line))
        });
        let pipes = Mutex::new(Ok((input, answers)));
        Ok(Process { _family: family, pipes, monitor: Arc::default() })
    }

    /// Makes it give up on an answer when this monitor says to stop.
    pub fn stop_with(&mut self, monitor: &Arc<Monitor>) {
        self.monitor = monitor.clone();
    }

    pub fn insert_barriers(&self, program: &Sequence) -> Result<Answer, InputError> {
        let mut pipes = self.pipes.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let (input, answers) = pipes.as_mut().map_err(|error| error.clone())?;
        let question = json_line(program);
        // A pass that has closed its input also gives no answer, which is reported below.
        let _ = input.write_all(question.as_bytes());
        let answer = read_answer(answers, &self.monitor).map_err(|message| {
            InputError::new(message).with_help(format!(
                "it must answer each line of its input with one line, and flush; it was given {}",
                question.trim_end()
            ))
        });
        answer.inspect_err(|error| *pipes = Err(error.clone()))
    }
}

fn read_answer(answers: &Receiver<Vec<u8>>, monitor: &Monitor) -> Result<Answer, String> {
    let start = Instant::now();
    let line = loop {
        match answers.recv_timeout(TICK) {
            Ok(line) => break line,
            Err(RecvTimeoutError::Disconnected) => Err("the pass ended without an answer")?,
            Err(_) if monitor.should_stop() || start.elapsed() >= PATIENCE => {
                Err(format!("the pass gave no answer in {} s", start.elapsed().as_secs()))?
            }
            Err(_) => {}
        }
    };
    let answer = match line.trim_ascii_start().first() {
        Some(b'"') => serde_json::from_slice(&line).map(Answer::Code),
        _ => serde_json::from_slice(&line)
            .map(|it: Option<_>| it.map_or(Answer::Declined, Answer::Program)),
    };
    answer.map_err(|error| {
        let shown: String = String::from_utf8_lossy(&line).chars().take(SHOWN_CHARACTERS).collect();
        format!("the pass answered `{}`, which is no program: {error}", shown.trim_end())
    })
}
