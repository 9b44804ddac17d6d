//! The GEMM and GEMV calls, whose arguments differ only in which they leave out.

use warpsift_device::{Answer, Area, Code, not_modelled};

use super::product::{Element, Matrix, Product};
use super::{Call, Runtime, Settings, count};

/// Of `cublasComputeType_t`, for the types of their scales.
const COMPUTES_16F: [u32; 2] = [64, 65];
const COMPUTES_64F: [u32; 2] = [70, 71];
const COMPUTES_32I: [u32; 2] = [72, 73];

fn scale_type(compute: u64) -> Answer<Element> {
    match compute as u32 {
        code if COMPUTES_16F.contains(&code) => Ok(Element::F16),
        code if COMPUTES_64F.contains(&code) => Ok(Element::F64),
        code if COMPUTES_32I.contains(&code) => Ok(Element::I32),
        64.. => Ok(Element::F32),
        _ => Element::of(compute),
    }
}

fn is_transposed(operation: u64) -> Answer<bool> {
    Code::InvalidValue
        .unless(operation as u32 <= 2, "no such operation")
        .map(|()| operation as u32 != 0)
}

impl Runtime<'_> {
    pub(super) fn gemm_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let (own, form) = match call.stem.trim_start_matches("Xt").split_at_checked(5) {
            Some(("Sgemm" | "Sgemv", form)) => (Element::F32, form),
            Some(("Dgemm" | "Dgemv", form)) => (Element::F64, form),
            Some(("Hgemm", form)) => (Element::F16, form),
            _ if let Some(form) = call.stem.strip_prefix("Gemm") => (Element::F32, form),
            _ => return Ok(None),
        };
        let (is_typed, batching) = (form.ends_with("Ex"), form.trim_end_matches("Ex"));
        let is_vector = call.stem[1..].starts_with("gemv");
        if !["", "Batched", "StridedBatched"].contains(&batching) || (is_vector && !form.is_empty())
        {
            return Ok(None);
        }
        let Settings { stream, pointer_mode, .. } = *self.blas_settings(call.words[0])?;
        let stream = self.stream(call, stream)?;
        if is_vector {
            return self.gemv(call, stream, pointer_mode, own).map(Some);
        }
        let [_, first_op, second_op, m, n, k, alpha, rest @ ..] = call.words;
        let ([m, n, k], mut rest) = ([count(m)?, count(n)?, count(k)?], rest.into_iter());
        let mut next = || rest.next().unwrap_or(0);
        let matrix = |next: &mut dyn FnMut() -> u64,
                      [rows, columns]: [u64; 2],
                      operation|
         -> Answer<Matrix> {
            let (address, element) = (next(), if is_typed { Element::of(next())? } else { own });
            let strides = [count(next())?, if batching == "StridedBatched" { next() } else { 0 }];
            let is_transposed = is_transposed(operation)?;
            let shape = if is_transposed { [columns, rows] } else { [rows, columns] };
            Ok(Matrix { address, element, shape, strides, is_transposed })
        };
        let (a, b) = (matrix(&mut next, [m, k], first_op)?, matrix(&mut next, [k, n], second_op)?);
        let (beta, c) = (next(), matrix(&mut next, [m, n], 0)?);
        let batches = if batching.is_empty() { 1 } else { count(next())? };
        let scale = if call.stem.starts_with("Gemm") { scale_type(next())? } else { own };
        let scales = self.scales(call, stream, pointer_mode, scale, [alpha, beta])?;
        let product = |[a, b, c]: [Matrix; 3], batches| plain([a, b], c, scales, batches);
        if batching != "Batched" {
            return self.multiply(call, stream, product([a, b, c], batches)).map(Some);
        }
        let [of_a, of_b, of_c] = [a, b, c]
            .map(|it| self.read_in_stream(call, stream, Area::flat(it.address, 8 * batches)));
        let lists = [(a, of_a?), (b, of_b?), (c, of_c?)];
        for index in 0..batches as usize {
            let member = |(matrix, list): &(Matrix, Vec<u8>)| Matrix {
                address: u64::from_le_bytes(list.as_chunks().0[index]),
                ..*matrix
            };
            self.multiply(call, stream, product(lists.each_ref().map(member), 1))?;
        }
        Ok(Some(()))
    }

    fn gemv(&mut self, call: &Call, stream: u64, pointer_mode: u32, element: Element) -> Answer {
        let [_, operation, m, n, alpha, a, leading, x, x_step, beta, y, y_step, ..] = call.words;
        if x_step as i32 <= 0 || y_step as i32 <= 0 {
            return Err(not_modelled("a vector whose increment is not positive"));
        }
        let (shape, is_transposed) = ([count(m)?, count(n)?], is_transposed(operation)?);
        let matrix =
            Matrix { address: a, element, shape, strides: [count(leading)?, 0], is_transposed };
        // A vector is a row with gaps, transposed.
        let vector = |address, length, step: u64| Matrix {
            address,
            element,
            shape: [1, length],
            strides: [(step as u32).into(), 0],
            is_transposed: true,
        };
        let [rows, columns] = if is_transposed { [shape[1], shape[0]] } else { shape };
        let scales = self.scales(call, stream, pointer_mode, element, [alpha, beta])?;
        self.multiply(
            call,
            stream,
            plain([matrix, vector(x, columns, x_step)], vector(y, rows, y_step), scales, 1),
        )
    }
}

fn plain(factors: [Matrix; 2], result: Matrix, scales: [f64; 2], batches: u64) -> Product {
    Product {
        factors,
        addend: result,
        result,
        scales,
        batches,
        bias: None,
        activation: |value| value,
    }
}
