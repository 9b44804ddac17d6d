//! What each name stands for. A function sees its own names and those outside every kernel.

use std::ops::Range;

use hashbrown::HashMap;

use super::value::Value;

pub struct Binding<'a> {
    name: &'a str,
    pub value: Value<'a>,
    pub is_mutable: bool,
    shadows: Option<usize>,
}

#[derive(Default)]
pub struct Names<'a> {
    bindings: Vec<Binding<'a>>,
    newest: HashMap<&'a str, usize>,
    /// The bindings of the callers of the function being lowered.
    hidden: Option<Range<usize>>,
}

impl<'a> Names<'a> {
    pub fn bind(&mut self, name: &'a str, value: Value<'a>, is_mutable: bool) {
        let shadows = self.newest.insert(name, self.bindings.len());
        self.bindings.push(Binding { name, value, is_mutable, shadows });
    }

    pub fn get(&self, name: &str) -> Option<&Binding<'a>> {
        let mut indices =
            std::iter::successors(self.newest.get(name).copied(), |&i| self.bindings[i].shadows);
        let visible =
            indices.find(|index| !self.hidden.as_ref().is_some_and(|h| h.contains(index)));
        visible.map(|index| &self.bindings[index])
    }

    pub fn visible(&self) -> impl Iterator<Item = &'a str> {
        self.newest.keys().copied().filter(|name| self.get(name).is_some())
    }

    pub fn mark(&self) -> usize {
        self.bindings.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for binding in self.bindings.drain(mark..).rev() {
            match binding.shadows {
                Some(older) => self.newest.insert(binding.name, older),
                None => self.newest.remove(binding.name),
            };
        }
    }

    /// Returns what [`Self::leave_function`] takes.
    pub fn enter_function(&mut self) -> Option<Range<usize>> {
        let start = self.hidden.as_ref().map_or(self.mark(), |hidden| hidden.start);
        self.hidden.replace(start..self.mark())
    }

    pub fn leave_function(&mut self, callers: Option<Range<usize>>) {
        let own = std::mem::replace(&mut self.hidden, callers);
        self.forget_since(own.map_or(0, |hidden| hidden.end));
    }
}
