//! A value for each lane of a warp, stored once for all the lanes that share it.

use smallvec::{SmallVec, smallvec};

#[derive(Clone)]
pub struct Classes<T>(SmallVec<[(u64, T); 2]>);

impl<T: Default> Default for Classes<T> {
    fn default() -> Self {
        Classes(smallvec![(u64::MAX, T::default())])
    }
}

impl<T: Clone + PartialEq> Classes<T> {
    pub fn uniform(lanes: u64, value: T) -> Self {
        Classes(smallvec![(lanes, value)])
    }

    /// The distinct values among these lanes, each with the lanes that hold it.
    pub fn among(&self, lanes: u64) -> impl Iterator<Item = (u64, &T)> {
        self.0
            .iter()
            .map(move |(class, value)| (class & lanes, value))
            .filter(|&(class, _)| class != 0)
    }

    #[inline]
    pub fn are_alike(&self, lanes: u64) -> bool {
        self.0.iter().any(|(class, _)| lanes & !class == 0)
    }

    /// The value that every lane has, if they all have one.
    pub fn only(&self) -> Option<&T> {
        if let [(_, value)] = &self.0[..] { Some(value) } else { None }
    }

    #[inline]
    pub fn of(&self, lane: usize) -> &T {
        self.among(1 << lane).next().expect("every lane is in a class").1
    }

    /// The lanes that share this lane's value.
    pub fn class_of(&self, lane: usize) -> u64 {
        self.0.iter().map(|(class, _)| *class).find(|class| class >> lane & 1 == 1).unwrap_or(0)
    }

    pub fn set(&mut self, lanes: u64, value: T) {
        let (mut index, mut same) = (0, None);
        while let Some((class, held)) = self.0.get_mut(index) {
            *class &= !lanes;
            if *class == 0 {
                self.0.remove(index);
                continue;
            }
            same = same.or((*held == value).then_some(index));
            index += 1;
        }
        match same {
            Some(index) => self.0[index].0 |= lanes,
            None => self.0.push((lanes, value)),
        }
    }

    pub fn update(&mut self, lanes: u64, mut change: impl FnMut(u64, &T) -> T) {
        // A lane that has gone its own way most often stays apart.
        let is_alone = self.0.len() == 1 || lanes.is_power_of_two() && self.0.len() > 8;
        if let Some((class, value)) =
            self.0.iter_mut().find(|(class, _)| is_alone && *class & !lanes == 0)
        {
            return *value = change(*class, value);
        }
        let changed: SmallVec<[(u64, T); 2]> =
            self.among(lanes).map(|(class, old)| (class, change(class, old))).collect();
        changed.into_iter().for_each(|(class, value)| self.set(class, value));
    }
}
