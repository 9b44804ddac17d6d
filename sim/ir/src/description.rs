//! What a report may say of a buffer or a launch. None of it changes a run.

/// Of a buffer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// Its name is made up, so a report calls it by the kernel's argument that points into it.
    pub is_unnamed: bool,
    /// Its element type is made up, so a report goes by how kernels use it.
    pub is_untyped: bool,
    /// The file and the line of the host's code, and then of some calls that led there.
    pub allocated_at: Vec<(String, u32)>,
    pub shape: Shape,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Flat,
    /// The extents of nested arrays, outermost first. An element is written `a[i][j]`.
    Array(Vec<u64>),
    /// A view that starts `offset` bytes in, with strides in elements. An element is `a[i, j]`.
    Tensor { offset: u64, extents: Vec<u64>, strides: Vec<u64> },
}

impl Shape {
    /// A tensor whose last axis is contiguous, and which has no gaps.
    pub fn dense(extents: &[u64]) -> Self {
        let after = |axis: usize| {
            extents[axis + 1..].iter().fold(1, |all: u64, &it| all.saturating_mul(it))
        };
        let strides = (0..extents.len()).map(after).collect();
        Shape::Tensor { offset: 0, extents: extents.to_vec(), strides }
    }
}

/// What a report calls a launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Title {
    /// Its place in the job.
    #[default]
    Position,
    /// Its place in a whole program, from 1.
    Number(u64),
    /// It stands for something that has no threads to tell apart, such as "the host".
    Other(String),
}
