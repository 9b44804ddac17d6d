//! Names, conditions and the other expressions that are not operators or calls.

use std::rc::Rc;

use warpsift_ir::{BlockId, InputError, IntegerOp, Op, Operand, Special, Terminator, Type};

use super::Lowering;
use super::access::{ORDERS, SCOPES};
use super::types::type_named;
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::{Binary, Expr, ExprKind, Span, Unary};

const BUILT_IN: [&str; 13] = [
    "tid",
    "cta",
    "lane",
    "warp",
    "rank",
    "sm",
    "threads",
    "ctas",
    "cluster_size",
    "warp_width",
    "lockstep",
    "true",
    "false",
];
/// Lists inside one another.
const MAX_LIST_DEPTH: usize = 8;

/// One side of a choice made at run time.
enum Side<'a> {
    Value(&'a Expr<'a>),
    Truth(&'a Expr<'a>),
    Constant(bool),
}

fn list_depth(value: &Value) -> usize {
    match value {
        Value::List(items) => 1 + items.iter().map(list_depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn element_count(value: &Value) -> usize {
    match value {
        Value::List(items) => items.iter().map(element_count).sum::<usize>().max(1),
        _ => 1,
    }
}

impl<'a> Lowering<'a> {
    /// An element of memory is loaded. An array stays a place.
    pub(super) fn eval(&mut self, expr: &'a Expr<'a>) -> Parsed<Value<'a>> {
        match self.reference(expr)? {
            Value::Place(place) if place.is_number() => self.load_plainly(&place, &expr.span),
            value => Ok(value),
        }
    }

    /// Like [`Self::eval`], but loads nothing.
    pub(super) fn reference(&mut self, expr: &'a Expr<'a>) -> Parsed<Value<'a>> {
        let span = &expr.span;
        self.nested(span, |this| match &expr.kind {
            ExprKind::Int(number) => Ok(Value::Int(*number)),
            ExprKind::Float(number) => Ok(Value::Float(*number)),
            ExprKind::Bool(truth) => Ok(Value::Bool(*truth)),
            ExprKind::Text(_) => Err(this.error(span, "text cannot be used as a value")),
            ExprKind::Name(name) => this.name(name, span),
            ExprKind::Axis(name, axis) => this.axis(name, *axis, span),
            ExprKind::List(items) => this.list(items, span),
            ExprKind::Unary(Unary::AddressOf, inner) => this.address_of(inner),
            ExprKind::Unary(Unary::Dereference, inner) => this.dereference(inner),
            ExprKind::Unary(operator, inner) => this.unary(*operator, inner),
            ExprKind::Binary(Binary::And, sides) => this.short_circuit(sides, false),
            ExprKind::Binary(Binary::Or, sides) => this.short_circuit(sides, true),
            ExprKind::Binary(operator, sides) => this.binary(*operator, sides, span),
            ExprKind::Conditional(parts) => this.conditional(parts),
            ExprKind::In(item, choices) => this.is_among(item, choices),
            ExprKind::Index(parts) => this.index(parts),
            ExprKind::Slice { parts, counted } => this.slice(parts, *counted),
            ExprKind::Remote(parts) => this.remote(parts),
            ExprKind::Call(call) => this.call(call, span, true),
        })
    }

    fn list(&mut self, items: &'a [Expr<'a>], span: &Span) -> Parsed<Value<'a>> {
        let values = items.iter().map(|item| self.eval(item)).collect::<Parsed<Rc<[_]>>>()?;
        let list = Value::List(values);
        self.spend(element_count(&list), span)?;
        if list_depth(&list) > MAX_LIST_DEPTH {
            return Err(self.error(span, format!("lists nest {MAX_LIST_DEPTH} deep at most")));
        }
        Ok(list)
    }

    fn name(&mut self, name: &'a str, span: &Span) -> Parsed<Value<'a>> {
        if let Some(binding) = self.names.get(name) {
            return Ok(binding.value.clone());
        }
        let volume = |dims: [u32; 3]| Value::Int(dims.into_iter().map(i128::from).product());
        let special = match (name, self.dims) {
            ("warp_width", _) => return Ok(Value::Int(self.target.warp_width.into())),
            ("lockstep", _) => return Ok(Value::Bool(self.target.lockstep)),
            ("threads", Some(dims)) => return Ok(volume(dims.block)),
            ("ctas", Some(dims)) => return Ok(volume(dims.grid)),
            ("cluster_size", Some(dims)) => return Ok(volume(dims.cluster)),
            ("tid", Some(dims)) => self.linear(Special::ThreadId, dims.block),
            ("cta", Some(dims)) => self.linear(Special::CtaId, dims.grid),
            ("lane", Some(_)) => self.builder.special(Special::Lane),
            ("warp", Some(_)) => self.builder.special(Special::Warp),
            ("rank", Some(_)) => self.builder.special(Special::ClusterRank),
            ("sm", Some(_)) => self.builder.special(Special::Multiprocessor),
            _ if self.is_word(name) => return Ok(Value::Word(name)),
            _ => return Err(self.unknown_name(name, span)),
        };
        Ok(Scalar::word(Type::I32, special).into())
    }

    pub(super) fn is_option_value(&self, name: &str) -> bool {
        self.scenario.options.iter().flat_map(|option| &option.values).any(|v| v.text == name)
    }

    fn is_word(&self, name: &str) -> bool {
        ORDERS.iter().any(|order| order.0 == name)
            || SCOPES.iter().any(|scope| scope.0 == name)
            || type_named(name).is_some()
            || name == "none"
            || self.is_option_value(name)
    }

    pub(super) fn unknown_name(&self, name: &str, span: &Span) -> InputError {
        if BUILT_IN.contains(&name) {
            return self.error(span, format!("`{name}` has no value outside a kernel"));
        }
        let error = self.error(span, format!("nothing is called `{name}` here"));
        let values = self.scenario.options.iter().flat_map(|option| &option.values);
        let known = self.names.visible().chain(BUILT_IN).chain(values.map(|value| value.text));
        match ours_for(name) {
            Some(ours) => error.with_help(format!("a scenario spells it `{ours}`")),
            None => error.suggesting(name, known),
        }
    }

    /// An index that runs through x first.
    fn linear(&mut self, id: fn(u8) -> Special, dims: [u32; 3]) -> Operand {
        let (mut index, mut stride) = (self.builder.special(id(0)), dims[0]);
        for axis in (1..3).filter(|&axis| dims[axis] > 1) {
            let coordinate = self.builder.special(id(axis as u8));
            let scaled = self.builder.word(IntegerOp::Mul, coordinate, stride);
            index = self.builder.word(IntegerOp::Add, index, scaled);
            stride = stride.wrapping_mul(dims[axis]);
        }
        index
    }

    fn axis(&mut self, name: &str, axis: u8, span: &Span) -> Parsed<Value<'a>> {
        let size = |dims: [u32; 3]| Value::Int(dims[usize::from(axis)].into());
        let special = match (name, self.dims) {
            ("tid", Some(_)) => Special::ThreadId(axis),
            ("cta", Some(_)) => Special::CtaId(axis),
            ("threads", Some(dims)) => return Ok(size(dims.block)),
            ("ctas", Some(dims)) => return Ok(size(dims.grid)),
            ("cluster_size", Some(dims)) => return Ok(size(dims.cluster)),
            _ if self.dims.is_some() && ours_for(name).is_none() => {
                return Err(self.error(span, format!("`{name}` has no axes")));
            }
            _ => return Err(self.unknown_name(name, span)),
        };
        Ok(Scalar::word(Type::I32, self.builder.special(special)).into())
    }

    /// Where a word is wanted, a name stands for itself unless it holds another word.
    pub(super) fn word(&mut self, expr: &'a Expr<'a>) -> Parsed<&'a str> {
        match &expr.kind {
            ExprKind::Name(name) => match self.names.get(name).map(|binding| &binding.value) {
                Some(Value::Word(word)) => Ok(word),
                _ => Ok(name),
            },
            ExprKind::Conditional(parts) => {
                let side = if self.known_truth(&parts[0])? { 1 } else { 2 };
                self.word(&parts[side])
            }
            _ => match self.eval(expr)? {
                Value::Word(word) => Ok(word),
                other => Err(self.mismatch(&expr.span, "a word", &other)),
            },
        }
    }

    fn conditional(
        &mut self,
        [condition, then, otherwise]: &'a [Expr<'a>; 3],
    ) -> Parsed<Value<'a>> {
        match self.condition(condition)? {
            Operand::Constant(0) => self.reference(otherwise),
            Operand::Constant(_) => self.reference(then),
            truth => self.choose(truth, [Side::Value(then), Side::Value(otherwise)], &then.span),
        }
    }

    pub(super) fn condition(&mut self, expr: &'a Expr<'a>) -> Parsed<Operand> {
        let value = self.eval(expr)?;
        self.predicate(&value, &expr.span)
    }

    /// `&&` or `||`: the right side runs only when the left is not `decisive`.
    fn short_circuit(
        &mut self,
        [left, right]: &'a [Expr<'a>; 2],
        decisive: bool,
    ) -> Parsed<Value<'a>> {
        let (decided, rest) = (Side::Constant(decisive), Side::Truth(right));
        match self.condition(left)? {
            Operand::Constant(truth) if (truth != 0) == decisive => Ok(Value::Bool(decisive)),
            Operand::Constant(_) => self.side(&rest),
            truth if decisive => self.choose(truth, [decided, rest], &right.span),
            truth => self.choose(truth, [rest, decided], &right.span),
        }
    }

    fn side(&mut self, side: &Side<'a>) -> Parsed<Value<'a>> {
        match *side {
            Side::Value(expr) => self.eval(expr),
            Side::Constant(truth) => Ok(Value::Bool(truth)),
            Side::Truth(expr) => Ok(truth_value(self.condition(expr)?)),
        }
    }

    /// A select when neither side has an effect, since a branch on a value counts as using it (I4).
    fn choose(
        &mut self,
        condition: Operand,
        sides: [Side<'a>; 2],
        span: &Span,
    ) -> Parsed<Value<'a>> {
        let before = self.builder.block;
        let firsts = [self.builder.new_block(), self.builder.new_block()];
        let mut lowered = Vec::new();
        for (first, side) in firsts.into_iter().zip(&sides) {
            self.builder.block = first;
            lowered.push((self.side(side)?, self.builder.block));
        }
        let ty = self.common_type(&lowered[0].0, &lowered[1].0, span)?;
        let mut results = Vec::new();
        for (value, last) in &lowered {
            self.builder.block = *last;
            results.push(self.cast(value, ty, span)?.words);
        }
        self.builder.block = before;
        if self.absorb_pure_blocks(firsts[0]) {
            let words = self.builder.select(condition, &results[0], &results[1]);
            return Ok(Scalar { ty, words }.into());
        }
        self.builder.terminate(Terminator::Branch {
            condition,
            then: firsts[0],
            otherwise: firsts[1],
        });
        let (join, regs) = (self.builder.new_block(), self.builder.new_regs(ty.words()));
        for ((_, last), words) in lowered.iter().zip(&results) {
            self.builder.block = *last;
            self.builder.assign(&regs, words);
            self.builder.terminate(Terminator::Jump(join));
        }
        self.builder.block = join;
        Ok(Scalar::of_regs(ty, &regs).into())
    }

    /// Moves the last two blocks into the current one, if they only compute.
    fn absorb_pure_blocks(&mut self, first: BlockId) -> bool {
        let blocks = &mut self.builder.function.blocks;
        let sides = &blocks[first.0 as usize..];
        let mut ops = sides.iter().flat_map(|block| &block.instructions).map(|i| &i.op);
        if sides.len() != 2 || !ops.all(|op| matches!(op, Op::Compute { .. } | Op::Special { .. }))
        {
            return false;
        }
        let moved = blocks.split_off(first.0 as usize).into_iter().flat_map(|b| b.instructions);
        blocks[self.builder.block.0 as usize].instructions.extend(moved);
        true
    }
}

pub fn truth_value<'a>(predicate: Operand) -> Value<'a> {
    match predicate {
        Operand::Constant(truth) => Value::Bool(truth != 0),
        word => Scalar::word(Type::U1, word).into(),
    }
}

/// Our spelling of a CUDA name.
pub fn ours_for(name: &str) -> Option<&'static str> {
    Some(match name {
        "threadIdx" => "tid",
        "blockIdx" => "cta",
        "blockDim" => "threads",
        "gridDim" => "ctas",
        "warpSize" => "warp_width",
        "__syncthreads" => "barrier cta",
        "__syncwarp" => "barrier warp",
        "__threadfence" => "fence device",
        "__threadfence_block" => "fence cta",
        "__threadfence_system" => "fence system",
        "atomicAdd" => "atomic_add",
        "atomicCAS" => "atomic_cas",
        "atomicExch" => "atomic_xchg",
        _ => return None,
    })
}
