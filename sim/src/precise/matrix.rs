//! Matrix loads, stores and products, which a whole warp runs together (W5, A7, A8).

use smallvec::SmallVec;
use warpsift_ir::{MatrixInput, MatrixProduct, MatrixRows, NoteClass, Op, Operand, Queue, Space};

use super::position::At;
use super::region::{Region, Target};
use super::transfer::{Data, Transfer, Viewpoint};
use super::{Context, address, judging, operands, plain, restrictions};
use crate::Kind;
use crate::bits::{ones, span};
use crate::code::{Pc, plane};
use crate::detect::{LINE_BYTES, Mark, Record, Sink};
use crate::exec::{BAD_METADATA, multiply, operand_rows};
use crate::incident::Traits;
use crate::memory::Pointer;
use crate::order::{Agent, Channels, Epoch};

const ROW_BYTES: usize = 16;

pub(super) fn run_matrix_op(cx: &mut Context, at: At, pc: Pc, op: &Op) {
    match op {
        Op::Matrix(product) => run_product(cx, at, pc, product),
        Op::LoadMatrices { rows, outputs } => {
            move_rows(cx, at, pc, rows, outputs.chunks(1).map(Data::Into))
        }
        Op::StoreMatrices { rows, inputs } => {
            move_rows(cx, at, pc, rows, inputs.chunks(1).map(Data::From))
        }
        _ => unreachable!("no other operation needs the whole warp"),
    }
}

/// A row belongs to the lanes that hold its data, not to the lane that gave its address (W5).
fn move_rows<'d>(
    cx: &mut Context,
    at: At,
    pc: Pc,
    rows: &MatrixRows,
    matrices: impl Iterator<Item = Data<'d>>,
) {
    let epoch = cx.threads.tick(at, cx.threads.warp(at).all);
    for (matrix, data) in matrices.enumerate() {
        operands::use_address(cx, at, pc, span(8 * matrix, 8), &rows.address);
        let starts: [Target; 8] = std::array::from_fn(|row| {
            let address = cx.threads.address_of(at, 8 * matrix + row, &rows.address);
            let start =
                address::resolve(cx, at, pc, 8 * matrix + row, address, ROW_BYTES, ROW_BYTES);
            let is_own = matches!(start, Target::Memory(of, _) if of == Region::Shared(at.slot));
            if !is_own && start != Target::Nowhere {
                let text = "the rows of a matrix must lie in the CTA's own shared memory";
                restrictions::break_rule(
                    cx,
                    at,
                    pc,
                    1 << (8 * matrix + row),
                    Kind::InvalidOperation,
                    text,
                );
            }
            start
        });
        let target = |row: usize, byte: usize| match starts[row] {
            Target::Memory(region, offset) => Target::Memory(region, offset + byte),
            _ => Target::Nowhere,
        };
        let traits = Traits::ROWS | Traits::WRITE.when(matches!(data, Data::From(_)));
        let whole = Transfer {
            pc,
            epoch,
            address: &rows.address,
            data,
            start: 0,
            size: 4,
            element: 2,
            traits,
        };
        if !rows.transposed {
            let targets: [_; 32] =
                std::array::from_fn(|lane| (lane, target(lane / 4, 4 * (lane % 4))));
            plain::make_transfer(cx, at, &whole, &targets);
            continue;
        }
        for half in 0..2 {
            let targets: [_; 32] = std::array::from_fn(|index| {
                (4 * (index % 8) + index / 8, target(2 * (index / 8) + half, 2 * (index % 8)))
            });
            plain::make_transfer(cx, at, &Transfer { start: 2 * half, size: 2, ..whole }, &targets);
        }
    }
}

fn run_product(cx: &mut Context, at: At, pc: Pc, product: &MatrixProduct) {
    let (plan, lanes) = (cx.threads.plan(at), cx.threads.warp(at).all);
    let mut words: SmallVec<[Operand; 32]> = SmallVec::new();
    let mut rows = Vec::new();
    for input in [&product.a, &product.b] {
        match input {
            MatrixInput::Registers { words: own, .. } => words.extend_from_slice(own),
            MatrixInput::Shared { descriptor, .. } => descriptor
                .iter()
                .for_each(|&word| operands::uses(cx, at, pc, lanes, plane(word), Sink::Address)),
        }
    }
    operands::uses(cx, at, pc, lanes, plane(product.accumulate), Sink::Branch);
    if cx.threads.warp(at).word(product.accumulate, 0) != 0 {
        words.extend_from_slice(&product.c);
    }
    words.extend(product.sparsity.map(|it| it.metadata));
    operand_rows(product, &cx.threads.warp(at).registers, 0, at.warp, &mut rows);
    if !rows.is_empty() {
        let descriptors = restrictions::require_warpgroup(cx, at, pc, product);
        cx.threads.ctas[at.slot].queues[at.warp].issue_product(pc ^ descriptors);
        read_operand_rows(cx, at, pc, &mut rows);
    }
    let poisoned = poisoned_product(cx, at, product, &words, &rows);
    let warp = &mut cx.threads.ctas[at.slot].warps[at.warp];
    let is_valid = multiply(
        plan,
        product,
        &mut warp.registers,
        0,
        at.warp,
        &cx.memory.shareds[at.slot].memory.bytes,
    );
    for &output in &product.d {
        warp.marks.set(output, lanes, Mark::CLEAN);
        let Some((other, mark)) = &poisoned else { continue };
        for lane in ones(lanes) {
            let difference = other.plane(output)[lane] ^ warp.registers.plane(output)[lane];
            let halves = (u32::from(difference & 0xffff != 0) * 0b0011)
                | (u32::from(difference >> 16 != 0) * 0b1100);
            warp.marks.set(
                output,
                1 << lane,
                mark.keep(if product.d_type.bits() > 16 && halves != 0 { 0b1111 } else { halves }),
            );
        }
    }
    // Metadata that is uninitialised, or comes from a race, is followed as other values are.
    if !is_valid && product.sparsity.is_some_and(|it| warp.marks.lanes(plane(it.metadata)) == 0) {
        restrictions::break_rule(cx, at, pc, lanes, Kind::InvalidOperation, BAD_METADATA);
    }
}

/// Reads the shared operands as an operation on the warp's matrix queue.
fn read_operand_rows(cx: &mut Context, at: At, pc: Pc, rows: &mut Vec<u32>) {
    let (plan, lanes) = (cx.threads.plan(at), cx.threads.warp(at).all);
    let issued = cx.threads.tick(at, lanes);
    let warp = cx.threads.warp(at);
    let view = &warp.order.joined_view(lanes).with(
        Channels::PRIMARY,
        issued.cta,
        &warp.order.own_past(lanes, issued.time),
    );
    let epoch = Epoch {
        lanes: 1,
        agent: Agent::of_queue(warp.order.who.warp, Queue::Matrix, false),
        ..issued
    };
    let viewpoint = Viewpoint { at, view, issued: issued.time, completed: None };
    if let Some(&outside) = rows.iter().find(|&&row| row as usize + ROW_BYTES > plan.shared_bytes) {
        address::refuse(
            cx,
            at,
            pc,
            0,
            Pointer::new(Space::Shared, outside.into()),
            ROW_BYTES,
            None,
        );
        rows.retain(|&row| row as usize + ROW_BYTES <= plan.shared_bytes);
    }
    rows.sort_unstable();
    for line in rows.chunk_by(|a, b| *a as usize / LINE_BYTES == *b as usize / LINE_BYTES) {
        let bytes =
            line.iter().fold(0, |bytes, &row| bytes | span(row as usize % LINE_BYTES, ROW_BYTES));
        let record = Record { bytes, ..Record::new(epoch, pc, 0, LINE_BYTES, Traits::ASYNC_PROXY) };
        judging::judge(
            cx,
            &viewpoint,
            Region::Shared(at.slot),
            line[0] as usize / LINE_BYTES,
            record,
        );
    }
    let toucher = cx.detector.rerun_settings.touchers.entry((cx.threads.ctas[at.slot].launch, pc));
    if let Some(other) = *toucher.or_insert_with(|| plan.code.touches_product_registers(pc)) {
        let actors = [pc, other].map(|pc| Some(cx.threads.actor(at, lanes, pc)));
        cx.detector.incidents.note(NoteClass::MatrixRegisters, actors);
    }
}

/// If an input is marked: the product with every marked byte set to ones, which makes a NaN, so that the
/// results which differ are those that depend on one; and the mark for them.
fn poisoned_product(
    cx: &mut Context,
    at: At,
    product: &MatrixProduct,
    words: &[Operand],
    rows: &[u32],
) -> Option<(crate::exec::Registers, Mark)> {
    let (warp, shared) =
        (&cx.threads.ctas[at.slot].warps[at.warp], &cx.memory.shareds[at.slot].memory);
    let row_words = rows.iter().flat_map(|&row| row as usize / 4..(row as usize + ROW_BYTES) / 4);
    let marked_words: Vec<usize> =
        row_words.filter(|&word| !shared.marks[word].is_clean()).collect();
    if marked_words.is_empty() && words.iter().all(|&word| warp.marks.lanes(plane(word)) == 0) {
        return None;
    }
    let mut all = Mark::CLEAN;
    let mut poison = |word: u32, mark: Mark| {
        all = cx.detector.taints.union(all, mark.spread());
        (0..4)
            .filter(|byte| !mark.keep(1 << byte).is_clean())
            .fold(word, |word, byte| word | 0xff << (8 * byte))
    };
    let (mut registers, mut bytes) =
        (warp.registers.clone(), if rows.is_empty() { Vec::new() } else { shared.bytes.clone() });
    for reg in words.iter().map(|&word| plane(word)) {
        for lane in ones(warp.marks.lanes(reg)) {
            registers.plane_mut(reg)[lane] =
                poison(warp.registers.plane(reg)[lane], warp.marks.get(reg, lane));
        }
    }
    for word in marked_words {
        let poisoned =
            poison(bytemuck::pod_read_unaligned(&bytes[4 * word..][..4]), shared.marks[word]);
        bytes[4 * word..][..4].copy_from_slice(&poisoned.to_le_bytes());
    }
    multiply(cx.threads.plan(at), product, &mut registers, 0, at.warp, &bytes);
    Some((registers, all))
}
