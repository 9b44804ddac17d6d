//! A relation over the events of one execution, as a square matrix of bits.
//!
//! A set is the relation that holds each member with itself.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matrix {
    size: usize,
    /// Words in each row.
    stride: usize,
    words: Vec<u64>,
}

impl Matrix {
    pub fn new(size: usize) -> Self {
        let mut matrix = Matrix::default();
        matrix.reset(size);
        matrix
    }

    /// Empties it and keeps its allocation.
    pub fn reset(&mut self, size: usize) {
        self.size = size;
        self.stride = size.div_ceil(64).max(1);
        self.words.clear();
        self.words.resize(size * self.stride, 0);
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    pub fn contains(&self, from: usize, to: usize) -> bool {
        self.words[from * self.stride + to / 64] >> (to % 64) & 1 == 1
    }

    pub fn insert(&mut self, from: usize, to: usize) {
        self.words[from * self.stride + to / 64] |= 1 << (to % 64);
    }

    pub fn remove(&mut self, from: usize, to: usize) {
        self.words[from * self.stride + to / 64] &= !(1 << (to % 64));
    }

    pub fn insert_where(&mut self, related: impl Fn(usize, usize) -> bool) {
        for from in 0..self.size {
            for to in 0..self.size {
                self.words[from * self.stride + to / 64] |=
                    u64::from(related(from, to)) << (to % 64);
            }
        }
    }

    pub fn successors(&self, from: usize) -> impl Iterator<Item = usize> {
        let words = self.row(from).iter().enumerate();
        words.flat_map(|(index, &word)| ones(word).map(move |bit| index * 64 + bit))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.size).flat_map(|from| self.successors(from).map(move |to| (from, to)))
    }

    pub fn copy_from(&mut self, other: &Matrix) {
        (self.size, self.stride) = (other.size, other.stride);
        self.words.clone_from(&other.words);
    }

    /// This and the operations below fill an empty matrix.
    pub fn combine(&mut self, a: &Matrix, b: &Matrix, word: impl Fn(u64, u64) -> u64) {
        for ((out, &a), &b) in self.words.iter_mut().zip(&a.words).zip(&b.words) {
            *out = word(a, b);
        }
    }

    pub fn compose(&mut self, a: &Matrix, b: &Matrix) {
        if self.stride == 1 {
            for (out, &row) in self.words.iter_mut().zip(&a.words) {
                *out = ones(row).fold(0, |all, middle| all | b.words[middle]);
            }
            return;
        }
        for (from, out) in self.words.chunks_exact_mut(self.stride).enumerate() {
            a.successors(from).for_each(|middle| {
                out.iter_mut().zip(b.row(middle)).for_each(|(out, word)| *out |= word);
            });
        }
    }

    /// Each member of the set `a` with each member of the set `b`.
    pub fn product(&mut self, a: &Matrix, b: &Matrix) {
        let mut members = vec![0; self.stride];
        (0..self.size).for_each(|event| members[event / 64] |= b.row(event)[event / 64]);
        for (from, out) in self.words.chunks_exact_mut(self.stride).enumerate() {
            if a.contains(from, from) {
                out.copy_from_slice(&members);
            }
        }
    }

    /// Makes it transitive, by Warshall's algorithm.
    pub fn close(&mut self) {
        for middle in 0..self.size {
            for column in 0..self.stride {
                let onward = self.words[middle * self.stride + column];
                if onward == 0 {
                    continue;
                }
                for row in self.words.chunks_exact_mut(self.stride) {
                    row[column] |= onward & (row[middle / 64] >> (middle % 64) & 1).wrapping_neg();
                }
            }
        }
    }

    fn row(&self, from: usize) -> &[u64] {
        &self.words[from * self.stride..][..self.stride]
    }
}

fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_closes_and_composes_alike_in_one_word_and_in_several() {
        for size in [5, 64, 65, 150] {
            let mut chain = Matrix::new(size);
            chain.insert_where(|from, to| to + 1 == from);
            let mut twice = Matrix::new(size);
            twice.compose(&chain, &chain);
            assert!(twice.pairs().eq((2..size).map(|from| (from, from - 2))));
            chain.close();
            assert!(chain.pairs().eq((0..size).flat_map(|a| (0..a).map(move |b| (a, b)))));
        }
    }
}
