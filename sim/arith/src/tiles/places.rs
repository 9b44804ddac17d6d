//! Where the elements of a warp's matrix lie in its tile. A place is the index of a word there.

use warpsift_ir::{Layout, Type};

use super::SLAB_LANES;

#[derive(PartialEq)]
pub struct Places {
    /// Of each element, row by row. One that several lanes hold is taken from the last.
    pub places: Vec<u16>,
    /// At each place. The high word of an `F64` lies one slab past its low one.
    pub elements: Vec<usize>,
}

impl Places {
    pub fn of(Layout { per_lane, indices }: &Layout, ty: Type, count: usize) -> Self {
        let lanes = (indices.len() / per_lane).next_multiple_of(SLAB_LANES);
        let (mut places, mut elements) = (vec![0; count], vec![0; lanes * per_lane * ty.words()]);
        for (entry, &element) in indices.iter().enumerate() {
            let (lane, item) = (entry / per_lane, entry % per_lane);
            let slab = (lane / SLAB_LANES * per_lane + item) * ty.words();
            let (element, place) =
                (usize::from(element) % count, slab * SLAB_LANES + lane % SLAB_LANES);
            places[element] = place as u16;
            (0..ty.words()).for_each(|word| elements[place + word * SLAB_LANES] = element);
        }
        Places { places, elements }
    }
}

/// An offset for each row and one for each column, if every place is the sum of its two.
pub fn offsets(places: &[u16], columns: usize) -> Option<[Vec<u16>; 2]> {
    let rows: Vec<u16> = places.iter().copied().step_by(columns).collect();
    let columns = places[..columns].iter().map(|place| place.checked_sub(rows[0]));
    let columns: Vec<u16> = columns.collect::<Option<_>>()?;
    let sums = rows.iter().flat_map(|row| columns.iter().map(|&at| row.checked_add(at)));
    sums.eq(places.iter().copied().map(Some)).then_some([rows, columns])
}

/// The first row and column of each piece of a rectangle, row by row.
pub fn pieces(
    first: [usize; 2],
    size: [usize; 2],
    piece: [usize; 2],
) -> impl Iterator<Item = [usize; 2]> {
    let along = move |axis: usize| (first[axis]..first[axis] + size[axis]).step_by(piece[axis]);
    along(0).flat_map(move |row| along(1).map(move |column| [row, column]))
}
