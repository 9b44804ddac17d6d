//! OpenCL's atomic, fence and barrier functions.

use warpsift_ir::{Order, Scope};
use warpsift_models::litmus::{Access, Barrier, Label, Op, Operator, Tag, Value};

use super::Body;
use super::expressions::{Operand, plain};
use crate::cursor::{Parsed, Token};
use crate::litmus::lexer::Kind;
use crate::litmus::reader::look_up;

const ORDERS: [(&str, Order); 5] = [
    ("memory_order_relaxed", Order::Relaxed),
    ("memory_order_acquire", Order::Acquire),
    ("memory_order_release", Order::Release),
    ("memory_order_acq_rel", Order::AcqRel),
    ("memory_order_seq_cst", Order::SeqCst),
];

const SCOPES: [(&str, Scope); 6] = [
    ("memory_scope_work_item", Scope::Thread),
    ("memory_scope_sub_group", Scope::Warp),
    ("memory_scope_work_group", Scope::Cta),
    ("memory_scope_device", Scope::Device),
    ("memory_scope_all_svm_devices", Scope::System),
    ("memory_scope_all_devices", Scope::System),
];

const REGIONS: [(&str, Tag); 2] =
    [("CLK_GLOBAL_MEM_FENCE", Tag::Global), ("CLK_LOCAL_MEM_FENCE", Tag::Local)];

#[derive(Clone, Copy)]
enum Function {
    Load,
    Store,
    Update(Operator),
    CompareExchange,
    Fence,
    Barrier,
}

/// Without `_explicit`, which adds orders and a scope to the arguments of an atomic.
const FUNCTIONS: [(&str, Function); 14] = [
    ("atomic_load", Function::Load),
    ("atomic_store", Function::Store),
    ("atomic_exchange", Function::Update(Operator::Second)),
    ("atomic_fetch_add", Function::Update(Operator::Add)),
    ("atomic_fetch_sub", Function::Update(Operator::Sub)),
    ("atomic_fetch_and", Function::Update(Operator::And)),
    ("atomic_fetch_or", Function::Update(Operator::Or)),
    ("atomic_fetch_xor", Function::Update(Operator::Xor)),
    ("atomic_fetch_min", Function::Update(Operator::Min)),
    ("atomic_fetch_max", Function::Update(Operator::Max)),
    ("atomic_compare_exchange_strong", Function::CompareExchange),
    ("atomic_work_item_fence", Function::Fence),
    ("barrier", Function::Barrier),
    ("work_group_barrier", Function::Barrier),
];

impl Body<'_, '_> {
    /// Reads what follows the opening parenthesis.
    pub(super) fn call(&mut self, name: Token<Kind>) -> Parsed<Operand> {
        let stem = name.text.strip_suffix("_explicit");
        let function = look_up(&FUNCTIONS, stem.unwrap_or(name.text)).ok_or_else(|| {
            self.reader
                .error(name.span(), format!("the function `{}` is not modelled", name.text))
                .suggesting(stem.unwrap_or(name.text), FUNCTIONS.map(|(name, _)| name))
        })?;
        let is_explicit = stem.is_some();
        let op = match function {
            Function::Load => {
                let (address, [label]) = (self.pointer()?, self.labels(is_explicit)?);
                return self.load(Access { address, label }).map(Operand::Number);
            }
            Function::Store => {
                let (address, value) = (self.pointer()?, self.next(Self::number)?);
                let [label] = self.labels(is_explicit)?;
                Op::Store { access: Access { address, label }, value }
            }
            Function::Update(operator) => {
                let (address, value) = (self.pointer()?, self.next(Self::number)?);
                let ([label], to) = (self.labels(is_explicit)?, self.temporary());
                self.emit(Op::Update { to, access: Access { address, label }, operator, value })?;
                return Ok(Operand::Number(Value::Register(to)));
            }
            Function::CompareExchange => return self.compare_exchange(is_explicit),
            Function::Fence => {
                let (regions, order) = (self.regions()?, self.next(|body| body.named(&ORDERS))?);
                Op::Fence(
                    Label::fence(order, self.last_scope(Scope::Device)?).with_tags_of(regions),
                )
            }
            Function::Barrier => self.barrier()?,
        };
        self.emit(op).map(|_| Operand::Nothing)
    }

    fn next<T>(&mut self, argument: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.reader.cursor.expect(",")?;
        argument(self)
    }

    fn named<T: Copy>(&mut self, choices: &[(&str, T)]) -> Parsed<T> {
        let (cursor, names) = (&mut self.reader.cursor, choices.iter().map(|(name, _)| *name));
        let written = cursor.peek().text;
        let expected = format!("a name such as `{}`", choices[0].0);
        let choice = look_up(choices, written);
        let choice = choice.ok_or_else(|| cursor.expected(&expected).suggesting(written, names))?;
        cursor.advance();
        Ok(choice)
    }

    /// An optional scope, and the closing parenthesis.
    fn last_scope(&mut self, default: Scope) -> Parsed<Scope> {
        let scope = if self.reader.cursor.eat(",") { self.named(&SCOPES)? } else { default };
        self.reader.cursor.expect(")").map(|_| scope)
    }

    /// The rest of an atomic's arguments: a label for each of its orders.
    fn labels<const N: usize>(&mut self, is_explicit: bool) -> Parsed<[Label; N]> {
        let mut orders = [Order::SeqCst; N];
        for order in orders.iter_mut().filter(|_| is_explicit) {
            *order = self.next(|body| body.named(&ORDERS))?;
        }
        let scope = self.last_scope(Scope::Device)?;
        Ok(orders.map(|order| Label::access(order, scope)))
    }

    fn regions(&mut self) -> Parsed<Label> {
        let mut label = Label::default();
        if self.reader.cursor.eat("0") {
            return Ok(label);
        }
        while label == Label::default() || self.reader.cursor.eat("|") {
            label = label.with(self.named(&REGIONS)?);
        }
        Ok(label)
    }

    /// Barriers without a label are all one instance, and so meet in the order of arrival.
    fn barrier(&mut self) -> Parsed<Op> {
        let regions = self.regions()?;
        let label = Label::fence(Order::AcqRel, self.last_scope(Scope::Cta)?).with_tags_of(regions);
        let fresh = self.instances.len() as i32;
        let instance = *self.instances.entry(self.label.unwrap_or("")).or_insert(fresh);
        Ok(Op::Barrier(Barrier::new(instance, label)))
    }

    /// The expected value is read from memory, and on failure the old one is written there.
    fn compare_exchange(&mut self, is_explicit: bool) -> Parsed<Operand> {
        let (address, kept) = (self.pointer()?, plain(self.next(Self::pointer)?));
        let (value, [label, failure]) = (self.next(Self::number)?, self.labels(is_explicit)?);
        let (expected, to) = (self.load(kept)?, self.temporary());
        let access = Access { address, label };
        self.emit(Op::CompareExchange { to, access, expected, value, failure })?;
        let succeeded = self.compute(Operator::Equal, Value::Register(to), expected)?;
        let skip = self.jump_if(Operator::NotEqual, succeeded)?;
        self.emit(Op::Store { access: kept, value: Value::Register(to) })?;
        self.land(skip);
        Ok(Operand::Number(succeeded))
    }
}
