//! Nanoseconds per call of the hottest kernels: `cargo bench -p warpsift-arith`.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use warpsift_arith::{Chunk, Kernel, Level, Planes, input_words};
use warpsift_ir::{Arith, Comparison, FloatMode, FloatOp, IntegerOp, Rounding, Type};

const STRIDE: usize = 17;
const CALLS: u32 = 2000;

fn operations() -> Vec<Arith> {
    use Type::*;
    let mode = FloatMode::default();
    let mut all = vec![Arith::Move, Arith::Select, Arith::PermuteBytes];
    for ty in [I32, I64] {
        use IntegerOp::*;
        let ops = [Add, Sub, Mul, MulAdd, And, Min, ShiftLeft, ShiftRight];
        all.extend(ops.map(|op| Arith::Integer(op, ty)));
    }
    {
        use IntegerOp::*;
        all.extend(
            [MulHigh, MulWide, MulAddWide, Div, FunnelLeft].map(|op| Arith::Integer(op, I32)),
        );
    }
    {
        use FloatOp::*;
        all.extend(
            [Add, Fma, Max, Div, Rsqrt, Exp2, Log2, Tanh].map(|op| Arith::Float(op, F32, mode)),
        );
        all.push(Arith::Float(Fma, F32, FloatMode { flush: true, ..mode }));
        all.push(Arith::Float(Fma, F32, FloatMode { rounding: Rounding::Down, ..mode }));
        for ty in [F16, Bf16, F64] {
            all.extend([Add, Fma].map(|op| Arith::Float(op, ty, mode)));
        }
    }
    let test = Comparison::LT;
    all.extend([I32, I64, F32].map(|ty| Arith::Compare { test, ty, flush: false }));
    for ty in [F16, Bf16, I32, F64] {
        all.extend([(ty, F32), (F32, ty)].map(|(from, to)| Arith::Convert { from, to, mode }));
    }
    all.push(Arith::Convert { from: I32, to: I64, mode });
    all
}

/// The best of several rounds, since other work on the machine only ever adds time.
fn nanoseconds(op: Arith, level: Level, chunks: usize) -> f64 {
    let kernel = Kernel::new(op, level).expect("the operation exists");
    let words: Vec<u32> = (0..(input_words(op) + op.output_words()) as u32).collect();
    let file = vec![Cell::new(Chunk([0x3f91_3f91; _])); words.len() * STRIDE];
    let planes = Planes { file: &file, stride: STRIDE, count: chunks, masks: None };
    let round = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| black_box(&kernel).run(planes, &words));
        start.elapsed()
    };
    (0..10).map(round).min().unwrap_or_default().as_secs_f64() * 1e9 / f64::from(CALLS)
}

fn main() {
    let mut levels = vec![Level::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    for level in levels {
        println!("32 lanes  256 lanes  {level:?}");
        for op in operations() {
            println!(
                "{:8.1} {:10.1}  {op:?}",
                nanoseconds(op, level, 2),
                nanoseconds(op, level, 16)
            );
        }
    }
}
