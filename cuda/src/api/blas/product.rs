//! A batch of matrix products, computed on the host. Matrices lie by columns.
//!
//! Sums are taken in f64, and rounded once. That is at least as exact as any mode of cuBLAS.

use half::{bf16, f16};
use warpsift_device::{Answer, Area, Code, Operation, not_modelled};

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    I32,
}

/// As it is stored, before any transposition.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub address: u64,
    pub element: Element,
    pub shape: [u64; 2],
    /// In elements: between columns, and between the matrices of a batch.
    pub strides: [u64; 2],
    pub is_transposed: bool,
}

/// `d = activation(alpha * a * b + beta * c + bias)`.
pub struct Product {
    pub factors: [Matrix; 2],
    pub addend: Matrix,
    pub result: Matrix,
    pub scales: [f64; 2],
    pub batches: u64,
    /// One value for each row.
    pub bias: Option<Matrix>,
    pub activation: fn(f64) -> f64,
}

impl Element {
    /// Of a `cudaDataType`.
    pub fn of(code: u64) -> Answer<Element> {
        Ok(match code as u32 {
            0 => Element::F32,
            1 => Element::F64,
            2 => Element::F16,
            3 => Element::I8,
            10 => Element::I32,
            14 => Element::Bf16,
            other => return Err(not_modelled(&format!("a product of the `cudaDataType` {other}"))),
        })
    }

    pub fn bytes(self) -> u64 {
        match self {
            Element::I8 => 1,
            Element::F16 | Element::Bf16 => 2,
            Element::F32 | Element::I32 => 4,
            Element::F64 => 8,
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Vec<f64> {
        fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|bytes| value(*bytes)).collect()
        }
        match self {
            Element::F16 => each(bytes, |it| f16::from_le_bytes(it).into()),
            Element::Bf16 => each(bytes, |it| bf16::from_le_bytes(it).into()),
            Element::F32 => each(bytes, |it| f32::from_le_bytes(it).into()),
            Element::F64 => each(bytes, f64::from_le_bytes),
            Element::I8 => each(bytes, |it| i8::from_le_bytes(it).into()),
            Element::I32 => each(bytes, |it| i32::from_le_bytes(it).into()),
        }
    }

    fn encode(self, values: &[f64]) -> Vec<u8> {
        let values = values.iter().copied();
        match self {
            Element::F16 => values.flat_map(|it| f16::from_f64(it).to_le_bytes()).collect(),
            Element::Bf16 => values.flat_map(|it| bf16::from_f64(it).to_le_bytes()).collect(),
            Element::F32 => values.flat_map(|it| (it as f32).to_le_bytes()).collect(),
            Element::F64 => values.flat_map(f64::to_le_bytes).collect(),
            Element::I8 => values.map(|it| it.round_ties_even() as i8 as u8).collect(),
            Element::I32 => {
                values.flat_map(|it| (it.round_ties_even() as i32).to_le_bytes()).collect()
            }
        }
    }
}

impl Matrix {
    /// Its rows and columns as a factor.
    fn extents(&self) -> [usize; 2] {
        let [rows, columns] = self.shape.map(|count| count as usize);
        if self.is_transposed { [columns, rows] } else { [rows, columns] }
    }

    /// Between those rows and those columns, once it has no gaps.
    fn steps(&self) -> [isize; 2] {
        if self.is_transposed { [self.shape[0] as isize, 1] } else { [1, self.shape[0] as isize] }
    }

    fn area(&self, batches: u64) -> Area {
        let ([rows, columns], size) = (self.shape, self.element.bytes());
        let [pitch, stride] = self.strides.map(|elements| elements.saturating_mul(size));
        Area {
            address: self.address,
            width: rows.saturating_mul(size),
            axes: [(columns, pitch), (batches, stride)],
        }
    }
}

impl Product {
    pub fn into_operation(self) -> Answer<Operation> {
        let Product {
            factors: [a, b], addend: c, result: d, scales: [alpha, beta], batches, ..
        } = self;
        let ([m, k], [other_k, n]) = (a.extents(), b.extents());
        let fits = k == other_k && d.extents() == [m, n] && (beta == 0.0 || c.extents() == [m, n]);
        Code::InvalidValue.unless(fits, "the matrices' shapes do not agree")?;
        let has_room = [a, b, d].iter().all(|it| it.strides[0] >= it.shape[0].max(1));
        Code::InvalidValue
            .unless(has_room, "a leading dimension is less than its matrix's rows")?;
        // What a scale of zero multiplies is not read.
        let read = |matrix: Matrix, scale: f64| matrix.area(if scale == 0.0 { 0 } else { batches });
        let bias = self.bias.map_or(Area::flat(0, 0), |it| it.area(batches));
        let inputs = vec![read(a, alpha), read(b, alpha), read(c, beta), bias];
        let compute = Box::new(move |inputs: Vec<Vec<u8>>| vec![self.compute(&inputs)]);
        Ok(Operation::Compute { inputs, outputs: vec![d.area(batches)], compute })
    }

    fn compute(&self, inputs: &[Vec<u8>]) -> Vec<u8> {
        let Product { factors: [a, b], addend: c, result: d, scales: [alpha, beta], .. } = *self;
        let ([m, k], [_, n]) = (a.extents(), b.extents());
        let mut all = Vec::new();
        for batch in 0..self.batches as usize {
            let part = |index: usize, matrix: Matrix| {
                let size = inputs[index].len() / self.batches as usize;
                matrix.element.decode(&inputs[index][batch * size..][..size])
            };
            let (left, right, addend) = (part(0, a), part(1, b), part(2, c));
            let (bias, mut sums) = (self.bias.map(|it| part(3, it)), vec![0.0; m * n]);
            if (left.len(), right.len()) == (m * k, k * n) {
                let ([ar, ac], [br, bc], [dr, dc]) = (a.steps(), b.steps(), d.steps());
                // SAFETY: each of the three has just its rows times its columns, with no gaps.
                unsafe {
                    matrixmultiply::dgemm(
                        m,
                        k,
                        n,
                        alpha,
                        left.as_ptr(),
                        ar,
                        ac,
                        right.as_ptr(),
                        br,
                        bc,
                        0.0,
                        sums.as_mut_ptr(),
                        dr,
                        dc,
                    );
                }
            }
            let ([dr, dc], [cr, cc]) =
                (d.steps().map(|it| it as usize), c.steps().map(|it| it as usize));
            for (row, column) in (0..n).flat_map(|column| (0..m).map(move |row| (row, column))) {
                let scaled = addend.get(row * cr + column * cc).map_or(0.0, |it| beta * it);
                let sum = &mut sums[row * dr + column * dc];
                *sum = (self.activation)(*sum + scaled + bias.as_ref().map_or(0.0, |it| it[row]));
            }
            all.extend(d.element.encode(&sums));
        }
        all
    }
}
