//! A replay token: a schedule, which of its findings is meant, and a fingerprint of the input.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use warpsift_ir::InputError;

use super::{Runner, Schedule, Strategy};
use crate::bits::Digest;

/// Raised whenever the same token could come to mean another run.
const VERSION: u32 = 2;
/// Bits of the first number, above those of the strategy.
const REORDERS: u64 = 64;
const LAGS: u64 = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// `None` for an earlier version, whose fingerprint and schedule may mean nothing now.
    pub input: Option<u32>,
    pub finding: u16,
    pub schedule: Schedule,
}

/// Of a large buffer, its length and evenly spread pieces: hashing it all would outlast the check.
fn sampled(digest: Digest, bytes: &[u8]) -> Digest {
    const PIECES: usize = 1024;
    let pieces = bytes.chunks(64).step_by(bytes.len() / (64 * PIECES) + 1);
    pieces.fold(digest.word(bytes.len() as u64), Digest::bytes)
}

impl Token {
    /// Of all that a run depends on. Memory must be as the schedules find it.
    pub fn fingerprint(runner: &Runner) -> u32 {
        let text = |digest: Digest, text: &str| digest.bytes(text.as_bytes());
        let note_policy = &runner.options.note_policy;
        let denied =
            warpsift_ir::NoteClass::ALL.iter().filter(|&&class| !note_policy.accepts(class));
        let mut digest = denied.map(|class| class.name()).fold(Digest::default(), text);
        for plan in runner.plans {
            let launch = &plan.launch;
            digest = [launch.grid, launch.block, launch.cluster]
                .as_flattened()
                .iter()
                .fold(digest, |digest, &dim| digest.word(dim.into()));
            digest = digest
                .bytes(&launch.arguments)
                .word(plan.shared_bytes as u64)
                .word(launch.kernel.0.into());
            digest = digest
                .word(launch.stream.into())
                .word(launch.cooperative.into())
                .word(launch.dependent.into());
        }
        for plan in runner
            .plans
            .chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.launch.module, &b.launch.module))
            .map(|plans| &plans[0])
        {
            let input = plan
                .launch
                .module
                .program
                .sources
                .files
                .first()
                .and_then(|file| file.text.as_deref());
            digest =
                input.unwrap_or("").lines().fold(text(digest, &format!("{:?}", plan.target)), text);
        }
        (runner
            .memory
            .buffers
            .iter()
            .fold(digest, |digest, buffer| sampled(digest, &buffer.bytes))
            .0
            >> 32) as u32
    }

    pub fn encode(&self) -> String {
        let Schedule {
            strategy,
            seed,
            length,
            plain_is_weak,
            retries_polls,
            reorders,
            lags,
            ref tape,
        } = self.schedule;
        let mut bytes =
            [&self.input.unwrap_or(0).to_le_bytes()[..], &self.finding.to_le_bytes()].concat();
        let head = [
            LAGS * u64::from(lags)
                + REORDERS * u64::from(reorders)
                + 4 * strategy as u64
                + 2 * u64::from(retries_polls)
                + u64::from(plain_is_weak),
            seed,
            length.into(),
        ];
        let mut numbers: Vec<u64> =
            head.into_iter().chain(tape.iter().map(|&choice| choice.into())).collect();
        numbers
            .truncate(numbers.iter().rposition(|&number| number != 0).map_or(0, |last| last + 1));
        numbers.into_iter().for_each(|number| _ = leb128::write::unsigned(&mut bytes, number));
        format!("{VERSION}-{}", URL_SAFE_NO_PAD.encode(bytes))
    }

    pub fn decode(text: &str) -> Result<Self, InputError> {
        let damaged = || {
            InputError::new("that is not a replay token")
                .with_help("copy the whole command from the finding's last line")
        };
        let (version, body) = text
            .split_once('-')
            .and_then(|(version, body)| Some((version.parse::<u32>().ok()?, body)))
            .ok_or_else(damaged)?;
        if !(1..=VERSION).contains(&version) {
            let message = format!(
                "this token is of version {version}, and this warpsift reads up to version {VERSION}"
            );
            return Err(
                InputError::new(message).with_help("run `warpsift check` again for a new token")
            );
        }
        let bytes = URL_SAFE_NO_PAD.decode(body).map_err(|_| damaged())?;
        let (&[a, b, c, d, e, f], mut rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
        let numbers =
            std::iter::from_fn(|| (!rest.is_empty()).then(|| leb128::read::unsigned(&mut rest)));
        let mut numbers =
            numbers.collect::<Result<Vec<u64>, _>>().map_err(|_| damaged())?.into_iter();
        let [kind, seed, length] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        let strategy =
            *Strategy::ALL.get((kind & !(REORDERS | LAGS)) as usize / 4).ok_or_else(damaged)?;
        let schedule = Schedule {
            strategy,
            seed,
            length: length as u32,
            plain_is_weak: kind & 1 != 0,
            retries_polls: kind & 2 != 0,
            reorders: kind & REORDERS != 0,
            lags: kind & LAGS != 0,
            tape: numbers.map(|choice| choice as u32).collect(),
        };
        Ok(Token {
            input: (version == VERSION).then_some(u32::from_le_bytes([a, b, c, d])),
            finding: u16::from_le_bytes([e, f]),
            schedule,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_its_text_and_other_text_is_refused() {
        let schedule = Schedule {
            seed: 77,
            plain_is_weak: true,
            reorders: true,
            tape: vec![0, 300, 1],
            ..Schedule::of(Strategy::Recorded)
        };
        let token = Token { input: Some(0xdead_beef), finding: 9, schedule };
        assert_eq!(Token::decode(&token.encode()), Ok(token.clone()));
        assert!(
            Token::decode(&token.encode().replacen('2', "3", 1))
                .unwrap_err()
                .message
                .contains("version 3")
        );
        assert!(["", "1-", "1-!!!!!!!!", "hello"].iter().all(|text| Token::decode(text).is_err()));
    }
}
