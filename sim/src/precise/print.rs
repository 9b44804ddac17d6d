//! Device `printf`, and strings in memory.

use warpsift_ir::Address;

use super::memory::Target;
use super::plain::Viewpoint;
use super::plain::judging;
use super::threads::At;
use super::{Context, address, plain};
use crate::code::Pc;
use crate::detect::{Record, Sink, Traits};
use crate::memory::{Pointer, generic};

const LONGEST_STRING: u64 = 1 << 16;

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

pub(super) fn format_line(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    format: &Address,
    arguments: &Address,
) -> String {
    cx.threads.warp_mut(at).made_progress(1 << lane);
    let format = string_at(cx, at, lane, cx.threads.address_of(at, lane, format));
    let mut next = cx.threads.address_of(at, lane, arguments);
    let (mut rest, mut line) = (format.as_str(), String::new());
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
                    specification += &(argument(cx, at, pc, lane, &mut next, 4) as i32)
                        .clamp(-4096, 4096)
                        .to_string()
                }
                _ => specification.push(flag),
            }
        }
        specification.push(conversion);
        let size = if flags.contains(['l', 'z', 'j', 't']) { 8 } else { 4 };
        let unused_bits = 64 - ((8 * size) >> flags.matches('h').count().min(2));
        let mut take = |size| argument(cx, at, pc, lane, &mut next, size);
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
            's' => {
                let address = generic(take(8));
                sprintf::vsprintf(&specification, &[&printed_string(cx, at, pc, lane, address)])
            }
            _ => Ok(format!("%{flags}{conversion}")),
        };
        line += &formatted.unwrap_or(specification);
    }
    line + rest
}
