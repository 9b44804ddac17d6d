//! What the strong accesses to one memory have left: their sizes, their scopes and their messages.

use std::ops::Range;

use hashbrown::HashMap;
use warpsift_ir::{NoteClass, Scope};

use super::footprint::{Bitmap, Footprint};
use super::overwrites::Overwrites;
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
    /// By line, once it has had a blind write.
    pub overwrites: HashMap<usize, Overwrites>,
    /// Recent writes of two warps, the latest first, each with the idiom that alone makes it strong.
    pub last_writes: [Option<(Actor, Option<NoteClass>)>; 2],
}

#[derive(Default)]
pub struct Flag {
    pub message: Message,
    /// Once the scope of an access has left out some threads.
    confined: Option<Confinement>,
}

struct Confinement {
    first: Who,
    /// The scope that holds all who have made an access, and the narrowest that any has given.
    spread: Scope,
    narrowest: Scope,
}

impl Flag {
    /// Adds an access, and says whether each so far has all the others in its scope. Those before
    /// the first narrow one are not known.
    pub fn admits(&mut self, who: Who, scope: Scope, is_narrow: bool, may_meet: bool) -> bool {
        let Some(Confinement { first, spread, narrowest }) = &mut self.confined else {
            self.confined = is_narrow.then_some(Confinement {
                first: who,
                spread: Scope::Cta,
                narrowest: scope,
            });
            return !(is_narrow && may_meet);
        };
        (*spread, *narrowest) = (first.distance(who).max(*spread), scope.min(*narrowest));
        spread <= narrowest
    }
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

    /// The same for shared memory, whose flags keep nothing else.
    pub fn forget_within(&mut self, written: &Footprint) {
        self.elements.retain(|&offset, _| !written.has(offset as usize));
    }

    #[inline(always)]
    pub fn touch(
        &mut self,
        line: usize,
        (bytes, element): (u64, usize),
        class: Option<Class>,
    ) -> Meeting {
        let is_uniform = *self.element.get_or_insert(element) == element && self.starts.is_none();
        let mixes_sizes = !is_uniform && self.add_starts(line, bytes, element);
        let class =
            *self.class.insert(class.filter(|_| self.class.is_none_or(|known| known == class)));
        match self.touched.add(line, bytes) & bytes {
            0 => Meeting::None,
            _ if mixes_sizes => Meeting::MixesSizes,
            _ if class.is_some() => Meeting::Commutes,
            _ => Meeting::Contends,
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
