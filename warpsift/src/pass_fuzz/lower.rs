//! Makes a job of a sequence, straight in the IR.
//!
//! The kernel runs the steps once for each path through their branches, between barriers for the
//! whole cluster. Words are shared out among the threads so that any two accesses to the same bytes
//! that no inner barrier orders meet in different threads.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use warpsift_ir::*;
use warpsift_models::targets;

use super::sequence::{SLOT_BYTES, SLOTS};
use super::{Operation, Reach, Sequence, Step};
use crate::placement::whole_barrier;

const THREADS: u32 = 64;
const CTAS: u32 = 2;
const TRIPS: u32 = 2;
const MBARRIER_AT: u32 = SLOTS * SLOT_BYTES;
/// Each copy starts at another place of its source, and so has values of its own.
const SOURCE_PLACES: u32 = 16;
const BULK_ALIGNMENT: u32 = 16;
/// Bounds on a program from elsewhere, far above any that is generated.
const MOST_STEPS: usize = 1024;
const MOST_DECISIONS: u32 = 12;

static TARGET: LazyLock<Result<Arc<Target>, InputError>> =
    LazyLock::new(|| targets::named("sm_90").map(Arc::new));

struct Lowering<'a> {
    ir: Builder,
    target: &'a Target,
    spans: std::vec::IntoIter<Range<usize>>,
    /// The offset of the thread's own word in a slot.
    own: Operand,
    /// What a thread of the other warp owns, in this CTA and in the other.
    neighbour: Operand,
    remote: Operand,
    /// All that was read, so that every read is used.
    sum: Reg,
    /// The decisions that this run has yet to take, one a bit.
    path: Reg,
    writes: u32,
    /// The address of what copies read, and the parity of the mbarrier's phase.
    source: u64,
    parity: Reg,
    /// The scratch's address, and whether this is thread 0.
    base: Operand,
    is_first: Reg,
}

/// The most branches that one run meets.
fn decisions(steps: &[Step]) -> u32 {
    let of_step = |step: &Step| match step {
        Step::Loop { body, optional } => {
            decisions(body).saturating_mul(TRIPS).saturating_add((*optional).into())
        }
        Step::Branch { then, otherwise } => {
            decisions(then).max(decisions(otherwise)).saturating_add(1)
        }
        _ => step.bodies().map(|body| decisions(body)).sum(),
    };
    steps.iter().map(of_step).fold(0, u32::saturating_add)
}

impl Sequence {
    fn validate(&self) -> Result<(), InputError> {
        let is_in_slots = |bytes: &Range<u32>| {
            [bytes.start, bytes.end].iter().all(|at| at % SLOT_BYTES == 0)
                && bytes.end <= SLOTS * SLOT_BYTES
        };
        let is_valid = |step: &&Step| match step {
            Step::Scratch { op, .. } if self.cluster == 1 && op.reads() == Some(Reach::Cluster) => {
                false
            }
            _ => step.bytes().is_none_or(is_in_slots),
        };
        let steps = self.all_steps();
        let problem = match steps.iter().find(|step| !is_valid(step)) {
            Some(step) => format!("`{}` reaches outside the slots of the scratch", step.heading()),
            None if !(1..=CTAS).contains(&self.cluster) => "a cluster has 1 or 2 CTAs".into(),
            None if steps.len() > MOST_STEPS || decisions(&self.steps) > MOST_DECISIONS => {
                format!("a program has at most {MOST_STEPS} steps and {MOST_DECISIONS} decisions")
            }
            None => return Ok(()),
        };
        Err(InputError::new(problem))
    }

    /// A job on sm_90 whose findings point into the listing.
    pub fn job(&self) -> Result<Job, InputError> {
        self.validate()?;
        let mut job = Job::new(TARGET.clone()?);
        let out = job.add_buffer("out", Type::U32, vec![0; (4 * CTAS * THREADS) as usize]).address;
        let (listing, spans) = self.listing();
        let words = (SLOTS * SLOT_BYTES + SOURCE_PLACES * BULK_ALIGNMENT) / 4;
        let values = (0..words).flat_map(|word| (!word).to_le_bytes()).collect();
        let source = job.add_buffer("source", Type::U32, values).address;
        let mut lowering = Lowering::new(&job.target, spans, source);
        lowering.kernel(self, out);
        let scratch = Variable {
            symbol: "scratch".into(),
            name: "scratch".into(),
            space: Space::Shared,
            bytes: Some((MBARRIER_AT + 8) as usize),
            align: 16,
            element: Some(Type::U32),
            initial: Some(Vec::new()),
            ..Variable::default()
        };
        let program = Program {
            functions: vec![lowering.ir.function],
            variables: vec![scratch],
            sources: Sources::of_input("program", listing.into()),
            ..Program::default()
        };
        let launch = Launch::new(
            job.add_module(program),
            FunctionId(0),
            [self.cluster, 1, 1],
            [THREADS, 1, 1],
        );
        job.launches.push(Launch { cluster: [self.cluster, 1, 1], ..launch });
        Ok(job)
    }
}

impl<'a> Lowering<'a> {
    fn new(target: &'a Target, spans: Vec<Range<usize>>, source: u64) -> Self {
        let kernel = Some(Kernel { addresses_hold_rank: true, ..Kernel::default() });
        let name = String::from("program");
        let mut ir =
            Builder::new(Function { symbol: name.clone(), name, kernel, ..Function::default() });
        let (thread, rank) = (ir.special(Special::ThreadId(0)), ir.special(Special::ClusterRank));
        let base = ir.address_of(VariableId(0))[0];
        let multiply_add = Arith::Integer(IntegerOp::MulAdd, Type::U32);
        let base = ir.word(IntegerOp::And, base, address::SHARED_OFFSET_MASK);
        let own = ir.compute(multiply_add, &[thread, 4.into(), base])[0];
        let neighbour = ir.word(IntegerOp::Xor, own, SLOT_BYTES / 2);
        let peer = ir.word(IntegerOp::Xor, rank, 1);
        let remote = ir.compute(multiply_add, &[peer, (1 << address::RANK_SHIFT).into(), own])[0];
        let [sum, path, parity, is_first] = [(); 4].map(|()| ir.new_reg());
        let is_zero = ir.compare(Comparison::EQ, Type::U32, &[thread, 0.into()]);
        ir.assign(&[is_first], &[is_zero]);
        Lowering {
            ir,
            target,
            spans: spans.into_iter(),
            own,
            neighbour,
            remote,
            sum,
            path,
            writes: 0,
            source,
            parity,
            base,
            is_first,
        }
    }

    fn kernel(&mut self, sequence: &Sequence, out: u64) {
        let everyone = if sequence.cluster > 1 { Reach::Cluster } else { Reach::Cta };
        self.ir.assign(&[self.sum, self.parity], &[0.into(), 0.into()]);
        let signals = |step: &&Step| matches!(step, Step::Mbarrier { .. } | Step::BulkCopy { .. });
        if sequence.all_steps().iter().any(signals) {
            self.in_first_thread(|this| {
                this.mbarrier(MbarrierAction::Init { count: THREADS.into() })
            });
        }
        self.barrier(everyone);
        self.repeat(1 << decisions(&sequence.steps), |this, path| {
            this.ir.assign(&[this.path], &[path]);
            this.steps(&sequence.steps);
            this.ir.origin = Origin::default();
            this.barrier(everyone);
        });
        let cta = self.ir.special(Special::CtaId(0));
        let row = self.ir.word(IntegerOp::Mul, cta, SLOT_BYTES);
        let low = self.ir.word(IntegerOp::Add, row, self.own);
        let address = Address::new(Space::Global, &[low, ((out >> 32) as u32).into()], 0);
        let inputs = [self.sum.into()][..].into();
        self.ir.emit(Op::Store { access: Access::plain(address, 4), inputs });
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            self.ir.origin = Origin::new(self.spans.next().unwrap_or_default(), None);
            match step {
                Step::Barrier { scope } => self.barrier(*scope),
                Step::Loop { body, optional } => {
                    let trips = |this: &mut Self| this.repeat(TRIPS, |this, _| this.steps(body));
                    if *optional { self.branch(trips, |_| {}) } else { trips(self) }
                }
                Step::Branch { then, otherwise } => {
                    self.branch(|this| this.steps(then), |this| this.steps(otherwise))
                }
                Step::Copy { bytes, body } => self.copy(bytes, body),
                Step::Mbarrier { body } => self.phase(body),
                Step::BulkCopy { bytes, body } => {
                    self.in_first_thread(|this| this.start_bulk_copy(bytes));
                    self.phase(body);
                }
                Step::Scratch { op, bytes } => self.operation(*op, bytes),
            }
        }
    }

    fn operation(&mut self, op: Operation, bytes: &Range<u32>) {
        if op.writes() {
            self.store(op, bytes);
        }
        op.inner_barrier().into_iter().for_each(|reach| self.barrier(reach));
        let (space, base) = match op.reads() {
            _ if op == Operation::OwnRead => (Space::Shared, self.own),
            Some(Reach::Cta) => (Space::Shared, self.neighbour),
            Some(Reach::Cluster) => (Space::Cluster, self.remote),
            None => return,
        };
        for slot in bytes.clone().step_by(SLOT_BYTES as usize) {
            let access = Access::plain(Address::new(space, &[base], slot as i32), 4);
            let word = self.ir.new_reg();
            self.ir.emit(Op::Load { access, outputs: [word][..].into() });
            self.update(self.sum, IntegerOp::Add, word.into());
        }
    }

    /// Each store has a value of its own. A bare write also permutes the lanes in its own way, so
    /// that it meets the next store; the others keep to runs of words, which are faster to check.
    fn store(&mut self, op: Operation, bytes: &Range<u32>) {
        let permutation = if op == Operation::Write { 1 + self.writes % 31 } else { 0 };
        let address = self.ir.word(IntegerOp::Xor, self.own, 4 * permutation);
        self.writes += 1;
        for slot in bytes.clone().step_by(SLOT_BYTES as usize) {
            let access = Access::plain(Address::new(Space::Shared, &[address], slot as i32), 4);
            self.ir.emit(Op::Store { access, inputs: [self.writes.into()][..].into() });
        }
    }

    /// A copy from a new place of the source, `offset` bytes on.
    fn new_copy(&mut self, offset: Operand, destination: Address, bytes: u32) -> AsyncCopy {
        self.writes += 1;
        let start = self.source as u32 + self.writes % SOURCE_PLACES * BULK_ALIGNMENT;
        let words =
            [self.ir.word(IntegerOp::Add, offset, start), ((self.source >> 32) as u32).into()];
        AsyncCopy {
            source: CopyEnd::Memory(Address::new(Space::Global, &words, 0)),
            destination: CopyEnd::Memory(destination),
            bytes: bytes.into(),
            bytes_read: None,
            align: 4,
            reduce: None,
            multicast: None,
            proxy: Proxy::Generic,
            completion: Completion::Group(Queue::Copy),
            mode: BoxMode::Tile,
            signals_pair: false,
        }
    }

    fn copy(&mut self, bytes: &Range<u32>, body: &[Step]) {
        let offset = self.ir.word(IntegerOp::Sub, self.own, self.base);
        for slot in bytes.clone().step_by(SLOT_BYTES as usize) {
            let copy =
                self.new_copy(offset, Address::new(Space::Shared, &[self.own], slot as i32), 4);
            self.ir.emit(Op::Copy(Box::new(copy)));
        }
        self.ir.emit(Op::Commit(Queue::Copy));
        self.inside(body);
        self.ir.emit(Op::WaitGroups { queue: Queue::Copy, keep: 0, reads_only: false });
    }

    fn start_bulk_copy(&mut self, bytes: &Range<u32>) {
        let (start, size) = (bytes.start as i32, bytes.len() as u32);
        let plain = self.new_copy(0.into(), Address::new(Space::Shared, &[self.base], start), size);
        let (align, completion) =
            (BULK_ALIGNMENT as u8, Completion::Barrier(self.mbarrier_address()));
        self.ir.emit(Op::ProxyFence(ProxyFence::Async(Spaces::ALL)));
        self.mbarrier(MbarrierAction::ExpectBytes(size.into()));
        self.ir.emit(Op::Copy(Box::new(AsyncCopy {
            align,
            completion,
            proxy: Proxy::Async,
            ..plain
        })));
    }

    fn phase(&mut self, body: &[Step]) {
        let (count, bytes, token) = (1.into(), 0.into(), Regs::new());
        self.mbarrier(MbarrierAction::Arrive {
            count,
            bytes,
            drop: false,
            must_not_complete: false,
            token,
        });
        self.inside(body);
        self.mbarrier(MbarrierAction::Test { parity: self.parity.into(), done: None });
        self.update(self.parity, IntegerOp::Xor, 1.into());
    }

    /// What follows the body belongs to the step around it again.
    fn inside(&mut self, body: &[Step]) {
        let origin = self.ir.origin;
        self.steps(body);
        self.ir.origin = origin;
    }

    fn mbarrier_address(&self) -> Address {
        Address::new(Space::Shared, &[self.base], MBARRIER_AT as i32)
    }

    fn mbarrier(&mut self, op: MbarrierAction) {
        let order = match op {
            MbarrierAction::Arrive { .. } => Order::Release,
            MbarrierAction::Test { .. } => Order::Acquire,
            _ => Order::Relaxed,
        };
        let address = self.mbarrier_address();
        self.ir.emit(Op::Mbarrier(Box::new(MbarrierOp { address, op, order, scope: Scope::Cta })));
    }

    fn in_first_thread(&mut self, emit: impl FnOnce(&mut Self)) {
        self.either(self.is_first.into(), emit, |_| {});
    }

    fn barrier(&mut self, reach: Reach) {
        let scope = if reach == Reach::Cta { Scope::Cta } else { Scope::Cluster };
        whole_barrier(scope, self.target).into_iter().for_each(|op| self.ir.emit(op));
    }

    fn update(&mut self, reg: Reg, op: IntegerOp, operand: Operand) {
        let (inputs, outputs) = ([reg.into(), operand][..].into(), [reg][..].into());
        self.ir.emit(Op::Compute { op: Arith::Integer(op, Type::U32), inputs, outputs });
    }

    /// Gives the body the number of trips that are left after this one.
    fn repeat(&mut self, trips: u32, body: impl FnOnce(&mut Self, Operand)) {
        if trips == 1 {
            return body(self, 0.into());
        }
        let (left, top) = (self.ir.new_reg(), self.ir.new_block());
        self.ir.assign(&[left], &[trips.into()]);
        self.ir.terminate(Terminator::Jump(top));
        self.ir.block = top;
        self.update(left, IntegerOp::Sub, 1.into());
        body(self, left.into());
        let after = self.ir.new_block();
        self.ir.terminate(Terminator::Branch {
            condition: left.into(),
            then: top,
            otherwise: after,
        });
        self.ir.block = after;
    }

    /// Takes the path's next decision.
    fn branch(&mut self, first: impl FnOnce(&mut Self), second: impl FnOnce(&mut Self)) {
        let condition = self.ir.word(IntegerOp::And, self.path, 1);
        self.update(self.path, IntegerOp::ShiftRight, 1.into());
        self.either(condition, first, second);
    }

    fn either(
        &mut self,
        condition: Operand,
        first: impl FnOnce(&mut Self),
        second: impl FnOnce(&mut Self),
    ) {
        let [then, otherwise, after] = [(); 3].map(|()| self.ir.new_block());
        self.ir.terminate(Terminator::Branch { condition, then, otherwise });
        self.ir.block = then;
        first(self);
        self.ir.terminate(Terminator::Jump(after));
        self.ir.block = otherwise;
        second(self);
        self.ir.terminate(Terminator::Jump(after));
        self.ir.block = after;
    }
}
