//! cuBLASLt: descriptors, which are lists of attributes, and the product that they describe.

use std::collections::HashMap;

use warpsift_device::{Answer, Code, Handle, Host, not_modelled};

use super::product::{Element, Matrix, Product};
use super::{Call, Runtime};

/// Of `cublasLtMatrixLayoutAttribute_t`.
const TYPE: u32 = 0;
const ORDER: u32 = 1;
const ROWS: u32 = 2;
const COLUMNS: u32 = 3;
const LEADING: u32 = 4;
const BATCHES: u32 = 5;
const BATCH_STRIDE: u32 = 6;
/// Of `cublasLtMatmulDescAttributes_t`.
const SCALE_TYPE: u32 = 1;
const POINTER_MODE: u32 = 2;
const TRANSPOSES: [u32; 3] = [3, 4, 5];
const EPILOGUE: u32 = 7;
const BIAS: u32 = 8;
const BIAS_STRIDE: u32 = 10;
const BIAS_TYPE: u32 = 26;
const SCALE_POINTERS: std::ops::RangeInclusive<u32> = 17..=21;
/// The bits of `cublasLtEpilogue_t`.
const NOTHING: u64 = 1;
const RELU: u64 = 2;
const ADDS_BIAS: u64 = 4;
const GELU: u64 = 32;
const HEURISTIC_RESULT_BYTES: usize = 96;

type Attributes = HashMap<u32, u64>;

/// In the form with `tanh`, as cuBLAS has it.
fn gelu(value: f64) -> f64 {
    let inner = std::f64::consts::FRAC_2_PI.sqrt() * (value + 0.044_715 * value.powi(3));
    0.5 * value * (1.0 + inner.tanh())
}

fn get(attributes: &Attributes, number: u32) -> u64 {
    attributes.get(&number).copied().unwrap_or(0)
}

fn matrix(address: u64, layout: &Attributes, is_transposed: bool) -> Answer<Matrix> {
    let [element, order, rows, columns, leading, stride] =
        [TYPE, ORDER, ROWS, COLUMNS, LEADING, BATCH_STRIDE].map(|it| get(layout, it));
    let (shape, is_transposed) = match order {
        0 => ([rows, columns], is_transposed),
        1 => ([columns, rows], !is_transposed),
        _ => return Err(not_modelled("a matrix that lies in tiles")),
    };
    Ok(Matrix {
        address,
        element: Element::of(element)?,
        shape,
        strides: [leading, stride],
        is_transposed,
    })
}

impl Runtime<'_> {
    pub(super) fn lightweight_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, _, _, _, results, count, ..] = call.words;
        let (int_b, int_c) = (u64::from(b as u32), u64::from(c as u32));
        let objects = ["LtMatmulDesc", "LtMatrixLayout", "LtMatmulPreference"];
        match (call.stem, objects.iter().find_map(|it| call.stem.strip_prefix(it))) {
            ("LtMatmulDescCreate", _) => {
                self.describe(a, [(0, int_b), (SCALE_TYPE, int_c), (EPILOGUE, NOTHING)].into())?
            }
            ("LtMatrixLayoutCreate", _) => self.describe(
                a,
                [(TYPE, int_b), (ROWS, c), (COLUMNS, d), (LEADING, e), (BATCHES, 1)].into(),
            )?,
            (_, Some("Create")) => self.describe(a, Attributes::new())?,
            (_, Some("Destroy")) => _ = self.blas.descriptors.remove(&a),
            (_, Some("SetAttribute")) => {
                let mut value = [0; 8];
                self.host().read_into(c, &mut value[..d.min(8) as usize])?;
                self.descriptor(a)?.insert(b as u32, u64::from_le_bytes(value));
            }
            (_, Some("GetAttribute")) => {
                let value = get(self.descriptor(a)?, b as u32).to_le_bytes();
                self.host().write(c, &value[..d.min(8) as usize])?;
                self.host().offer_word(e, d.min(8))?;
            }
            // There is one algorithm, which needs no workspace.
            ("LtMatmulAlgoGetHeuristic", _) => {
                self.host().write(results, &[0; HEURISTIC_RESULT_BYTES])?;
                self.host().write_int(count, 1)?;
            }
            ("LtMatmul", _) => self.described_product(call)?,
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn describe(&mut self, out: u64, attributes: Attributes) -> Answer {
        let handle = self.device.streams.new_handle();
        self.blas.descriptors.insert(handle, attributes);
        self.host().write_word(out, handle)
    }

    fn descriptor(&mut self, handle: Handle) -> Answer<&mut Attributes> {
        self.blas
            .descriptors
            .get_mut(&handle)
            .ok_or_else(|| Code::InvalidValue.no_such("descriptor"))
    }

    fn described_product(&mut self, call: &Call) -> Answer {
        let [_, operation, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, _, _, _, stream, ..] =
            call.words;
        let (own, stream) = (self.descriptor(operation)?.clone(), self.stream(call, stream)?);
        if get(&own, POINTER_MODE) > 1 || SCALE_POINTERS.into_iter().any(|it| get(&own, it) != 0) {
            return Err(not_modelled("a product with scales for its rows or its matrices"));
        }
        let mut operand = |address, layout, side: usize| {
            matrix(
                address,
                self.descriptor(layout)?,
                TRANSPOSES.get(side).is_some_and(|&it| get(&own, it) != 0),
            )
        };
        let (factors, addend, result) = (
            [operand(a, of_a, 0)?, operand(b, of_b, 1)?],
            operand(c, of_c, 2)?,
            operand(d, of_d, 3)?,
        );
        let activation: fn(f64) -> f64 = match get(&own, EPILOGUE) & !ADDS_BIAS {
            0 | NOTHING => |value| value,
            RELU => |value| value.max(0.0),
            GELU => gelu,
            _ => {
                return Err(not_modelled(&format!(
                    "the `cublasLtEpilogue_t` {}",
                    get(&own, EPILOGUE)
                )));
            }
        };
        let (rows, batches) =
            (get(self.descriptor(of_d)?, ROWS), get(self.descriptor(of_d)?, BATCHES));
        let element = own.get(&BIAS_TYPE).map_or(Ok(result.element), |&code| Element::of(code))?;
        let strides = [rows, get(&own, BIAS_STRIDE)];
        let bias = Matrix {
            address: get(&own, BIAS),
            element,
            shape: [rows, 1],
            strides,
            is_transposed: false,
        };
        let bias = Some(bias).filter(|it| it.address != 0 && get(&own, EPILOGUE) & ADDS_BIAS != 0);
        let (mode, scale) = (get(&own, POINTER_MODE) as u32, Element::of(get(&own, SCALE_TYPE))?);
        let scales = self.scales(call, stream, mode, scale, [alpha, beta])?;
        self.multiply(
            call,
            stream,
            Product { factors, addend, result, scales, batches, bias, activation },
        )
    }
}
