//! Rows of bytes in up to three dimensions: one end of a copy, or a batch of matrices.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Area {
    pub address: u64,
    /// The bytes of a row.
    pub width: u64,
    /// The rows of a slice, and then the slices: how many there are, and how far apart.
    pub axes: [(u64, u64); 2],
}

impl Area {
    pub fn flat(address: u64, bytes: u64) -> Self {
        Area::rows(address, bytes, 1, bytes)
    }

    pub fn rows(address: u64, width: u64, count: u64, pitch: u64) -> Self {
        Area { address, width, axes: [(count, pitch), (1, 0)] }
    }

    pub fn bytes(&self) -> u64 {
        self.axes.iter().fold(self.width, |bytes, &(count, _)| bytes.saturating_mul(count))
    }

    /// From its first byte to its last, gaps included.
    pub fn hull(&self) -> Range<u64> {
        let reach = |&(count, pitch): &(u64, u64)| count.saturating_sub(1).saturating_mul(pitch);
        let span = self.axes.iter().map(reach).fold(self.width, u64::saturating_add);
        self.address..self.address.saturating_add(if self.bytes() == 0 { 0 } else { span })
    }

    /// In the order in which its bytes count, with adjacent rows joined.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Area { address, mut width, mut axes } = *self;
        for (count, pitch) in &mut axes {
            if *count != 1 && *pitch != width {
                break;
            }
            width *= std::mem::replace(count, 1);
        }
        let [(rows, row_pitch), (slices, slice_pitch)] = axes;
        let starts = (0..if width == 0 { 0 } else { rows * slices })
            .map(move |row| address + row / rows * slice_pitch + row % rows * row_pitch);
        starts.map(move |start| start..start + width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_joined_only_where_they_touch() {
        let ranges = |axes| Vec::from_iter(Area { address: 100, width: 4, axes }.ranges());
        assert_eq!(ranges([(2, 4), (2, 20)]), [100..108, 120..128]);
        assert_eq!(ranges([(2, 6), (2, 20)]), [100..104, 106..110, 120..124, 126..130]);
        assert_eq!(ranges([(2, 4), (3, 8)]).pop(), Some(100..124));
        assert!(ranges([(0, 6), (2, 20)]).is_empty());
    }
}
