//! What the strong accesses to one memory have left: their sizes, their scopes and their messages.

use std::ops::Range;

use hashbrown::HashMap;
use warpsift_ir::{Idiom, Scope};

use super::block::Bitmap;
use super::reductions::Class;
use super::run::LINE_BYTES;
use crate::bits::low_bits;
use crate::incident::Actor;
use crate::order::{Message, Who};

#[derive(Default)]
pub struct Flags {
    pub touched: Bitmap,
    /// The size of every element, until two differ. From then on, the first byte of each.
    element: Option<usize>,
    starts: Option<Bitmap>,
    /// What they all commute under, once there are any.
    class: Option<Option<Class>>,
    /// By offset. Most elements have nothing to keep.
    pub elements: HashMap<u32, Flag>,
    /// Recent writes of two warps, the latest first, each with the idiom that alone makes it strong.
    pub last_writes: [Option<(Actor, Option<Idiom>)>; 2],
}

#[derive(Default)]
pub struct Flag {
    pub message: Message,
    /// The narrowest scope of any access, and who made that one, if it leaves out some threads.
    pub confined: Option<(Scope, Who)>,
}

/// How a strong access meets earlier ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Meeting {
    None,
    Commutes,
    Contends,
    MixesSizes,
}

impl Flags {
    /// A plain write has replaced these bytes of a line.
    pub fn forget_messages(&mut self, line: usize, bytes: Range<usize>) {
        for offset in bytes.map(|byte| (line * LINE_BYTES + byte) as u32) {
            self.elements
                .get_mut(&offset)
                .into_iter()
                .for_each(|flag| flag.message = Message::default());
        }
    }

    /// Whether every element is a word, with no message and no note.
    pub fn are_bare_words(&self) -> bool {
        let is_assumed = self.last_writes.iter().flatten().any(|(_, assumed)| assumed.is_some());
        self.element == Some(4) && self.starts.is_none() && self.elements.is_empty() && !is_assumed
    }

    /// For elements of the one size that all have. Returns whether they contend with earlier ones.
    #[inline(always)]
    pub fn touch_again(&mut self, line: usize, bytes: u64, class: Option<Class>) -> bool {
        if self.class != Some(class) {
            self.class = Some(class.filter(|_| self.class.is_none()));
        }
        self.touched.add(line, bytes) & bytes != 0 && self.class == Some(None)
    }

    #[inline(always)]
    pub fn touch(
        &mut self,
        line: usize,
        (bytes, element): (u64, usize),
        class: Option<Class>,
    ) -> Meeting {
        let touched = self.touched.of(line);
        let is_uniform = *self.element.get_or_insert(element) == element && self.starts.is_none();
        let mixes_sizes = !is_uniform && self.add_starts(line, bytes, element);
        match self.touch_again(line, bytes, class) {
            _ if mixes_sizes => Meeting::MixesSizes,
            true => Meeting::Contends,
            false if touched & bytes != 0 => Meeting::Commutes,
            false => Meeting::None,
        }
    }

    /// Returns whether an earlier element has some of the bytes of one of these, but not all or only.
    #[inline(never)]
    fn add_starts(&mut self, line: usize, bytes: u64, element: usize) -> bool {
        let first_bytes = |size: usize| u64::MAX / low_bits(size);
        let all = self
            .starts
            .get_or_insert_with(|| self.touched.masked(first_bytes(self.element.unwrap_or(1))));
        let (touched, starts) = (self.touched.of(line), bytes & first_bytes(element));
        let (inner, both) = ([touched & !all.add(line, starts), bytes & !starts], touched & bytes);
        (inner[0] ^ inner[1]) & (both | both << 1) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second_meets(first: (u64, usize), second: (u64, usize)) -> Meeting {
        let mut flags = Flags::default();
        flags.touch(0, first, None);
        flags.touch(0, second, None)
    }

    #[test]
    fn elements_must_have_the_same_bytes() {
        let (low, high, pair, wide) = ((0xf, 4), (0xf0, 4), (0xff, 4), (0xff, 8));
        assert!(second_meets(low, high) == Meeting::None);
        assert!(
            [(low, pair), (pair, high), (wide, wide)]
                .iter()
                .all(|&(a, b)| second_meets(a, b) == Meeting::Contends)
        );
        for narrow in [low, high, pair] {
            assert!(second_meets(narrow, wide) == Meeting::MixesSizes);
            assert!(second_meets(wide, narrow) == Meeting::MixesSizes);
        }
    }
}
