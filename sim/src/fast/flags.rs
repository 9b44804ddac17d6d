//! What the strong accesses to one memory have left: their sizes, their scopes and their messages.

use std::ops::Range;

use hashbrown::HashMap;
use warpsift_ir::{Idiom, Scope};

use super::block::Bitmap;
use super::reductions::Class;
use super::run::LINE_BYTES;
use crate::incident::Actor;
use crate::order::{Message, Who};

#[derive(Default)]
pub struct Flags {
    /// Their bytes, and the first byte of each element.
    pub touched: Bitmap,
    starts: Bitmap,
    /// What they all commute under, once there are any.
    class: Option<Option<Class>>,
    /// By offset. Most elements have nothing to keep.
    pub elements: HashMap<u32, Flag>,
    /// A recent write, and the idiom that alone makes it strong.
    pub last_write: Option<(Actor, Option<Idiom>)>,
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

    /// `starts` has the first byte of each element among `bytes`.
    #[inline(always)]
    pub fn touch(
        &mut self,
        line: usize,
        (bytes, starts): (u64, u64),
        class: Option<Class>,
    ) -> Meeting {
        if self.class != Some(class) {
            self.class = Some(class.filter(|_| self.class.is_none()));
        }
        let (touched, known) = (self.touched.add(line, bytes), self.starts.add(line, starts));
        // An element that both have must begin and end at the same bytes in both.
        let inner = [touched & !known, bytes & !starts];
        let both = touched & bytes;
        match self.class {
            _ if both == 0 => Meeting::None,
            _ if (inner[0] ^ inner[1]) & (both | both << 1) != 0 => Meeting::MixesSizes,
            Some(Some(_)) => Meeting::Commutes,
            _ => Meeting::Contends,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second_meets(first: (u64, u64), second: (u64, u64)) -> Meeting {
        let mut flags = Flags::default();
        flags.touch(0, first, None);
        flags.touch(0, second, None)
    }

    #[test]
    fn elements_must_have_the_same_bytes() {
        let (low, high, pair, wide) = ((0xf, 1), (0xf0, 0x10), (0xff, 0x11), (0xff, 1));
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
