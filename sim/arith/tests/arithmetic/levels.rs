use std::cell::Cell;

use warpsift_arith::{CHUNK_LANES, Chunk, Kernel, Level, Planes, evaluate, input_words};
use warpsift_ir::{Arith, Clamp, FloatMode, FloatOp, IntegerOp, Type};

use crate::inputs::{Values, levels, operations};

/// Few modes with a clamp have a loop of their own, so the rest need fewer lanes.
fn chunks_for(op: Arith) -> usize {
    match op {
        Arith::Convert { from: Type::F32, .. } => 16,
        Arith::Float(_, _, mode) | Arith::Convert { mode, .. } if mode.clamp != Clamp::None => 1,
        Arith::Float(..) | Arith::Convert { .. } => 8,
        _ => 32,
    }
}

#[test]
fn every_level_gives_the_bits_of_evaluate_even_when_outputs_overwrite_inputs_or_are_masked() {
    let mut values = Values::new();
    for op in operations().into_iter().filter(|&op| Kernel::new(op, Level::new()).is_some()) {
        let (inputs, outputs, stride) = (input_words(op), op.output_words(), chunks_for(op) + 1);
        let before: Vec<Chunk> = (0..inputs.max(outputs) * stride)
            .map(|_| Chunk(std::array::from_fn(|_| values.word())))
            .collect();
        let words: Vec<u32> = (0..inputs as u32).chain((0..outputs as u32).rev()).collect();
        let mut expected = before.clone();
        for (chunk, lane) in (1..stride).flat_map(|c| (0..CHUNK_LANES).map(move |l| (c, l))) {
            let arguments: Vec<u32> =
                (0..inputs).map(|word| before[word * stride + chunk].0[lane]).collect();
            let results = evaluate(op, &arguments).unwrap();
            for (&plane, result) in words[inputs..].iter().zip(results) {
                expected[plane as usize * stride + chunk].0[lane] = result;
            }
        }
        let masks: Vec<u16> = (1..stride).map(|_| values.word() as u16).collect();
        let mut blended = expected.clone();
        for (index, lane) in (0..before.len()).flat_map(|c| (0..CHUNK_LANES).map(move |l| (c, l))) {
            if index % stride > 0 && masks[index % stride - 1] >> lane & 1 == 0 {
                blended[index].0[lane] = before[index].0[lane];
            }
        }
        for level in levels() {
            for (masks, expected) in [(None, &expected), (Some(&masks[..]), &blended)] {
                let mut after = before.clone();
                let file = Cell::from_mut(&mut after[1..]).as_slice_of_cells();
                let planes = Planes { file, stride, count: stride - 1, masks };
                Kernel::new(op, level).unwrap().run(planes, &words);
                for ((got, wanted), given) in after.iter().zip(expected).zip(&before) {
                    assert!(
                        got == wanted,
                        "{op:?} at {level:?}\n{given:x?}\n{got:x?}\n{wanted:x?}"
                    );
                }
            }
        }
    }
}

#[test]
fn an_operation_exists_only_on_its_own_kind_of_type() {
    let exists = |op| Kernel::new(op, Level::new()).is_some();
    let packed = FloatMode { packed: true, ..FloatMode::default() };
    assert!(exists(Arith::Float(FloatOp::Add, Type::F16, packed)));
    assert!(!exists(Arith::Float(FloatOp::Add, Type::F32, packed)));
    assert!(!exists(Arith::Float(FloatOp::Add, Type::U32, FloatMode::default())));
    assert!(!exists(Arith::Integer(IntegerOp::Add, Type::F32)));
    assert!(!exists(Arith::Integer(IntegerOp::MulWide, Type::U128)));
    assert_eq!(evaluate(Arith::Select, &[1, 2]), None);
}
