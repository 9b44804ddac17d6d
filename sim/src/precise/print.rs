//! Device `printf`, and strings in memory.

use hashbrown::HashMap;
use warpsift_ir::{Operand, Printing};

use super::position::At;
use super::region::Target;
use super::transfer::Viewpoint;
use super::{Context, address, judging, plain};
use crate::code::Pc;
use crate::detect::{Record, Sink};
use crate::incident::Traits;
use crate::memory::{Pointer, generic};

const LONGEST_STRING: u64 = 1 << 16;
/// A GPU's own buffer is smaller, and also drops what does not fit.
const MOST_PRINTED: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Printer {
    pub text: String,
    /// The messages that lanes have begun to send, by slot, warp and lane.
    unfinished: HashMap<[usize; 3], Vec<u8>>,
}

/// Where the values of a format's conversions come from.
trait Arguments {
    fn number(&mut self, size: usize) -> u64;
    fn string(&mut self) -> String;
}

struct InMemory<'c, 'a, 'm> {
    cx: &'c mut Context<'a, 'm>,
    at: At,
    pc: Pc,
    lane: usize,
    next: Pointer,
}

impl Arguments for InMemory<'_, '_, '_> {
    fn number(&mut self, size: usize) -> u64 {
        argument(self.cx, self.at, self.pc, self.lane, &mut self.next, size)
    }

    fn string(&mut self) -> String {
        let start = generic(self.number(8));
        printed_string(self.cx, self.at, self.pc, self.lane, start)
    }
}

/// The rest of a message of [`Printing::Packet`]s.
impl Arguments for &[u8] {
    fn number(&mut self, _: usize) -> u64 {
        let (field, rest) = self.split_first_chunk().unwrap_or((&[0; 8], &[]));
        *self = rest;
        u64::from_le_bytes(*field)
    }

    fn string(&mut self) -> String {
        let text = self.split(|&byte| byte == 0).next().unwrap_or_default();
        *self = self.get((text.len() + 1).next_multiple_of(8)..).unwrap_or_default();
        String::from_utf8_lossy(text).into_owned()
    }
}

impl Printer {
    pub fn print(&mut self, cx: &mut Context, at: At, pc: Pc, lane: usize, printing: &Printing) {
        cx.threads.warp_mut(at).made_progress(1 << lane);
        let line = match printing {
            Printing::Call { format, arguments } => {
                let format = string_at(cx, at, lane, cx.threads.address_of(at, lane, format));
                let next = cx.threads.address_of(at, lane, arguments);
                formatted(&format, &mut InMemory { cx, at, pc, lane, next })
            }
            Printing::Packet(words) => {
                let Some(message) = self.receive(cx, at, pc, lane, words) else { return };
                let mut fields = message.get(8..).unwrap_or_default();
                formatted(&fields.string(), &mut fields)
            }
        };
        if self.text.len() < MOST_PRINTED {
            self.text += &line;
        }
    }

    /// The whole message, if this packet ends it.
    fn receive(
        &mut self,
        cx: &mut Context,
        at: At,
        pc: Pc,
        lane: usize,
        words: &[Operand],
    ) -> Option<Vec<u8>> {
        let (key, head) = ([at.slot, at.warp, lane], cx.threads.warp(at).word(words[0], lane));
        let message = self.unfinished.entry(key).or_default();
        message.truncate(if head & 1 != 0 { 0 } else { MOST_PRINTED });
        for &word in &words[2..][..2 * (head as usize >> 5 & 7)] {
            let warp = cx.threads.warp(at);
            message.extend(warp.word(word, lane).to_le_bytes());
            let mark = warp.mark(word, lane);
            if !mark.is_clean() {
                cx.detector.used(mark, Sink::Print, cx.threads.epoch(at, 1 << lane), pc);
            }
        }
        (head & 2 != 0).then(|| self.unfinished.remove(&key))?
    }
}

pub(super) fn string_at(cx: &mut Context, at: At, lane: usize, start: Pointer) -> String {
    let byte = |index: u64| {
        let target = cx.memory.locate(&cx.threads, at, start.plus(index), 1)?;
        Some(plain::private_value(cx, at, lane, target, 1).bytes()[0]).filter(|&byte| byte != 0)
    };
    String::from_utf8_lossy(&(0..LONGEST_STRING).map_while(byte).collect::<Vec<u8>>()).into_owned()
}

/// A `%s` argument, whose bytes other threads may write.
fn printed_string(cx: &mut Context, at: At, pc: Pc, lane: usize, start: Pointer) -> String {
    let text = string_at(cx, at, lane, start);
    let epoch = cx.threads.tick(at, 1 << lane);
    let view = &cx.threads.warp(at).order.views.of(lane).clone();
    let viewpoint = Viewpoint { at, view, issued: epoch.time, completed: None };
    for index in 0..LONGEST_STRING {
        let target = cx.memory.locate(&cx.threads, at, start.plus(index), 1);
        let Some(Target::Memory(region, offset)) = target else { break };
        let record = Record::new(epoch, pc, offset, 1, Traits::default());
        let (byte, [mark, ..]) =
            judging::read_judged(cx, &viewpoint, region, offset, record).as_scalar();
        if !mark.is_clean() {
            cx.detector.used(mark, Sink::Print, epoch, pc);
        }
        if byte == 0 {
            break;
        }
    }
    text
}

/// The next argument, at its natural alignment.
fn argument(cx: &mut Context, at: At, pc: Pc, lane: usize, next: &mut Pointer, size: usize) -> u64 {
    next.address = next.address.next_multiple_of(size as u64);
    let target = address::resolve(cx, at, pc, lane, *next, size, 1);
    next.address += size as u64;
    let (bits, marks) = plain::private_value(cx, at, lane, target, size).as_scalar();
    for mark in marks.into_iter().filter(|mark| !mark.is_clean()) {
        cx.detector.used(mark, Sink::Print, cx.threads.epoch(at, 1 << lane), pc);
    }
    bits as u64
}

fn formatted(format: &str, arguments: &mut impl Arguments) -> String {
    let (mut rest, mut line) = (format, String::new());
    while let Some((before, after)) = rest.split_once('%') {
        line += before;
        let Some(end) = after.find(|letter: char| !"-+ #.*0123456789hlzjtL".contains(letter))
        else {
            rest = &rest[before.len()..];
            break;
        };
        let (flags, conversion) = (&after[..end], after[end..].chars().next().unwrap_or('%'));
        rest = &after[end + conversion.len_utf8()..];
        let mut specification = String::from("%");
        for flag in flags.chars().filter(|flag| !flag.is_alphabetic()) {
            match flag {
                '*' => {
                    specification += &(arguments.number(4) as i32).clamp(-4096, 4096).to_string()
                }
                _ => specification.push(flag),
            }
        }
        specification.push(conversion);
        let size = if flags.contains(['l', 'z', 'j', 't']) { 8 } else { 4 };
        let unused_bits = 64 - ((8 * size) >> flags.matches('h').count().min(2));
        let mut take = |size| arguments.number(size);
        let formatted = match conversion {
            '%' => Ok("%".to_owned()),
            'd' | 'i' => sprintf::vsprintf(
                &specification,
                &[&((take(size) << unused_bits) as i64 >> unused_bits)],
            ),
            'u' | 'x' | 'X' | 'o' => {
                sprintf::vsprintf(&specification, &[&(take(size) << unused_bits >> unused_bits)])
            }
            'c' => sprintf::vsprintf(&specification, &[&char::from(take(4) as u8)]),
            'p' => Ok(format!("{:#x}", take(8))),
            'f' | 'F' | 'e' | 'E' | 'g' | 'G' => {
                sprintf::vsprintf(&specification, &[&f64::from_bits(take(8))])
            }
            's' => sprintf::vsprintf(&specification, &[&arguments.string()]),
            _ => Ok(format!("%{flags}{conversion}")),
        };
        line += &formatted.unwrap_or(specification);
    }
    line + rest
}
