//! From a syntax tree to a [`Model`]: resolves names, expands functions and checks types.

use std::rc::Rc;

use warpsift_ir::{Excerpt, InputError};

use super::graph::{Node, NodeId, Recursion};
use super::syntax::{Binary, Bindings, Expression, Form, Property, Statement, Unary};
use super::{COHERENCE, Check, Model, Primitive, READS_FROM};
use crate::label::Tag;

/// Limits far above any published model, which keep time and the stack bounded.
const MAX_EXPANSIONS: usize = 50_000;
const MAX_DEPTH: usize = 300;

type Compiled<T> = Result<T, InputError>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Set,
    Relation,
    /// The empty value, or an unknown of a recursion.
    Either,
}

#[derive(Clone)]
enum Value<'a> {
    Events(NodeId, Kind),
    Tuple(Rc<[Value<'a>]>),
    Function(&'a [String], &'a Expression, Names),
    Procedure(&'a [String], &'a [Statement], Names),
    Domain,
}

/// The innermost definition, as an index of [`Compiler::definitions`].
type Names = Option<usize>;

#[derive(Default)]
struct Compiler<'a> {
    model: Model,
    definitions: Vec<(&'a str, Value<'a>, Names)>,
    expansions: usize,
    depth: usize,
}

impl Model {
    pub fn compile(name: &str, statements: &[Statement]) -> Compiled<Model> {
        let mut compiler = Compiler::default();
        let names = compiler.predefined();
        compiler.statements(statements, names)?;
        Ok(Model { name: name.to_owned(), ..compiler.model })
    }
}

fn error(at: &Excerpt, message: impl Into<String>) -> InputError {
    InputError::new(message).at(&at.path, &at.text, at.span.clone())
}

impl<'a> Compiler<'a> {
    fn predefined(&mut self) -> Names {
        let tags = Tag::NAMED.iter().map(|&(name, tag)| (name, Primitive::Tagged(tag)));
        let primitives = Primitive::NAMED.iter().copied().chain(tags).map(|(name, primitive)| {
            let kind = if primitive.is_set() { Kind::Set } else { Kind::Relation };
            (name, Node::Primitive(primitive), kind)
        });
        let others = [
            ("rf", Node::Chosen(READS_FROM), Kind::Relation),
            ("co", Node::Chosen(COHERENCE), Kind::Relation),
            ("_", Node::Primitive(Primitive::Identity), Kind::Set),
        ];
        let mut names = self.bind(None, "domain", Value::Domain);
        for (name, node, kind) in primitives.chain(others) {
            let id = self.add(node);
            if self.model.graph.traits(id).orders {
                self.model.shown.push((id, name.to_owned()));
            }
            names = self.bind(names, name, Value::Events(id, kind));
        }
        names
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.model.graph.add(node)
    }

    fn join(&mut self, op: Binary, a: NodeId, b: NodeId) -> NodeId {
        self.add(Node::Binary(op, a, b))
    }

    fn bind(&mut self, outer: Names, name: &'a str, value: Value<'a>) -> Names {
        self.definitions.push((name, value, outer));
        Some(self.definitions.len() - 1)
    }

    fn look_up(&self, name: &str, names: Names, at: &Excerpt) -> Compiled<Value<'a>> {
        let visible = std::iter::successors(names, |&index| self.definitions[index].2)
            .map(|index| &self.definitions[index]);
        let found = visible.clone().find(|definition| definition.0 == name);
        found.map(|definition| definition.1.clone()).ok_or_else(|| {
            error(at, format!("`{name}` is not defined"))
                .suggesting(name, visible.map(|definition| definition.0))
        })
    }

    fn statements(&mut self, statements: &'a [Statement], mut names: Names) -> Compiled<()> {
        for statement in statements {
            match statement {
                Statement::Let(bindings) => names = self.bindings(bindings, names)?,
                &Statement::Check { property, negated, is_flag, ref of, ref name } => {
                    let offenders = self.offenders(property, of, names)?;
                    let list = if is_flag { &mut self.model.flags } else { &mut self.model.axioms };
                    list.push(Check { name: name.clone(), offenders, wants_empty: !negated });
                }
                Statement::Show(name, relation) => {
                    let (id, _) = self.events(relation, Kind::Either, names)?;
                    self.model.shown.push((id, name.clone()));
                }
                Statement::Unshow(name) => self.model.shown.retain(|(_, shown)| shown != name),
                Statement::Procedure { name, parameters, body } => {
                    names = self.bind(names, name, Value::Procedure(parameters, body, names));
                }
                Statement::Call { procedure, argument } => {
                    let Value::Procedure(parameters, body, outer) = self.value(procedure, names)?
                    else {
                        return Err(error(&procedure.at, "this is not a procedure"));
                    };
                    let inner = self.pass(parameters, argument, names, outer)?;
                    self.nested(&procedure.at, |compiler| compiler.statements(body, inner))?;
                }
                Statement::With { name, from } => names = self.choose(name, from, names)?,
            }
        }
        Ok(())
    }

    fn offenders(
        &mut self,
        property: Property,
        of: &'a Expression,
        names: Names,
    ) -> Compiled<NodeId> {
        let kind = if property == Property::Empty { Kind::Either } else { Kind::Relation };
        let (id, _) = self.events(of, kind, names)?;
        let paths = match property {
            Property::Empty => return Ok(id),
            Property::Irreflexive => id,
            Property::Acyclic => self.add(Node::Closure(id)),
        };
        let identity = self.add(Node::Primitive(Primitive::Identity));
        Ok(self.join(Binary::Intersection, paths, identity))
    }

    /// A `with` statement: one more order for the search to choose.
    fn choose(&mut self, name: &'a str, from: &'a Expression, names: Names) -> Compiled<Names> {
        let is_named = |it: &Expression, name: &str| matches!(&it.form, Form::Name(n) if n == name);
        let chosen = self.add(Node::Chosen(COHERENCE + 1 + self.model.orders.len()));
        let pairs = match &from.form {
            _ if name == "co" && is_named(from, "partial-orders") => {
                self.model.partial_coherence = true;
                return Ok(names);
            }
            Form::Apply(function, pairs) if name != "co" && is_named(function, "orientations") => {
                self.events(pairs, Kind::Relation, names)?.0
            }
            Form::Apply(function, arguments) if is_named(function, "linearisations") => {
                self.linearisations(name, chosen, arguments, names)?
            }
            _ => {
                return Err(error(&from.at, "this form of `with` is not supported").with_help(
                    "use `linearisations(SET, RELATION)`, `orientations(PAIRS)` or \
                     `with co from partial-orders`; `co` is a total order by default",
                ));
            }
        };
        if self.model.graph.traits(pairs).varies {
            return Err(error(&from.at, "what is to be ordered may not depend on `rf` or `co`"));
        }
        self.model.orders.push((name.to_owned(), pairs));
        self.model.shown.push((chosen, name.to_owned()));
        Ok(self.bind(names, name, Value::Events(chosen, Kind::Relation)))
    }

    /// Gives the pairs to order, and adds the axiom that the order extends the relation.
    fn linearisations(
        &mut self,
        name: &str,
        chosen: NodeId,
        arguments: &'a Expression,
        names: Names,
    ) -> Compiled<NodeId> {
        let (set, relation) = match &arguments.form {
            Form::Tuple(parts) if parts.len() == 2 => (&parts[0], &parts[1]),
            _ => return Err(error(&arguments.at, "expected a set and a relation")),
        };
        let (set, _) = self.events(set, Kind::Set, names)?;
        let (relation, _) = self.events(relation, Kind::Relation, names)?;
        let pairs = self.join(Binary::Product, set, set);
        let required = self.join(Binary::Intersection, relation, pairs);
        let offenders = self.join(Binary::Difference, required, chosen);
        self.model.axioms.push(Check { name: name.to_owned(), offenders, wants_empty: true });
        Ok(pairs)
    }

    fn bindings(&mut self, bindings: &'a Bindings, outer: Names) -> Compiled<Names> {
        if bindings.recursive {
            return self.recursion(&bindings.definitions, outer);
        }
        bindings.definitions.iter().try_fold(outer, |names, (name, definition)| {
            let value = self.value(definition, outer)?;
            Ok(self.bind(names, name, value))
        })
    }

    fn recursion(
        &mut self,
        definitions: &'a [(String, Expression)],
        outer: Names,
    ) -> Compiled<Names> {
        let recursion = self.model.graph.recursions.len();
        self.model.graph.recursions.push(Recursion::default());
        let unknowns: Vec<_> =
            definitions.iter().map(|_| self.add(Node::Unknown { recursion })).collect();
        let inner = definitions.iter().zip(&unknowns).fold(outer, |names, ((name, _), &id)| {
            self.bind(names, name, Value::Events(id, Kind::Either))
        });
        let bodies = definitions.iter().map(|(_, body)| self.events(body, Kind::Either, inner));
        let (bodies, kinds): (Vec<_>, Vec<_>) = bodies.collect::<Compiled<_>>()?;
        if !self.model.graph.define(recursion, unknowns.iter().copied().zip(bodies).collect()) {
            let message = "a recursive name may not be subtracted or complemented";
            return Err(error(&definitions[0].1.at, message));
        }
        let solved = definitions.iter().zip(unknowns).zip(kinds);
        Ok(solved.fold(outer, |names, (((name, _), unknown), kind)| {
            let solution = self.add(Node::Solution { recursion, unknown });
            self.bind(names, name, Value::Events(solution, kind))
        }))
    }

    fn pass(
        &mut self,
        parameters: &'a [String],
        argument: &'a Expression,
        caller: Names,
        callee: Names,
    ) -> Compiled<Names> {
        match (parameters, self.value(argument, caller)?) {
            ([only], value) => Ok(self.bind(callee, only, value)),
            (_, Value::Tuple(values)) if values.len() == parameters.len() => {
                let pairs = parameters.iter().zip(values.iter());
                Ok(pairs.fold(callee, |names, (name, value)| self.bind(names, name, value.clone())))
            }
            _ => Err(error(&argument.at, format!("expected {} arguments", parameters.len()))),
        }
    }

    fn nested<T>(
        &mut self,
        at: &Excerpt,
        inner: impl FnOnce(&mut Self) -> Compiled<T>,
    ) -> Compiled<T> {
        self.expansions += 1;
        if self.expansions > MAX_EXPANSIONS {
            return Err(error(at, format!("the model expands to over {MAX_EXPANSIONS} terms")));
        }
        if self.depth == MAX_DEPTH {
            return Err(too_deep(at));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn events(
        &mut self,
        of: &'a Expression,
        wanted: Kind,
        names: Names,
    ) -> Compiled<(NodeId, Kind)> {
        match (self.value(of, names)?, wanted) {
            (Value::Events(_, Kind::Set), Kind::Relation) => {
                Err(error(&of.at, "expected a relation, found a set")
                    .with_help("`[S]` relates each member of `S` to itself"))
            }
            (Value::Events(_, Kind::Relation), Kind::Set) => {
                Err(error(&of.at, "expected a set, found a relation"))
            }
            (Value::Events(id, _), _) if self.model.graph.traits(id).depth > MAX_DEPTH => {
                Err(too_deep(&of.at))
            }
            (Value::Events(id, Kind::Either), _) => Ok((id, wanted)),
            (Value::Events(id, kind), _) => Ok((id, kind)),
            _ => Err(error(&of.at, "expected a set or a relation")),
        }
    }

    fn value(&mut self, of: &'a Expression, names: Names) -> Compiled<Value<'a>> {
        self.nested(&of.at, |this| match &of.form {
            Form::Name(name) => this.look_up(name, names, &of.at),
            Form::Nothing => Ok(Value::Events(this.add(Node::Empty), Kind::Either)),
            Form::Unary(op, operand) => this.unary(*op, operand, names),
            Form::Chain(op, operands) => this.chain(*op, operands, names),
            Form::Tuple(parts) => {
                let parts = parts.iter().map(|part| this.value(part, names));
                parts.collect::<Compiled<_>>().map(Value::Tuple)
            }
            Form::Apply(function, argument) => this.apply(function, argument, names),
            Form::Function(parameters, body) => Ok(Value::Function(parameters, body, names)),
            Form::Let(bindings, body) => {
                let inner = this.bindings(bindings, names)?;
                this.value(body, inner)
            }
            Form::Try(first, second) => {
                this.value(first, names).or_else(|_| this.value(second, names))
            }
        })
    }

    fn apply(
        &mut self,
        function: &'a Expression,
        argument: &'a Expression,
        names: Names,
    ) -> Compiled<Value<'a>> {
        match self.value(function, names)? {
            Value::Function(parameters, body, outer) => {
                let inner = self.pass(parameters, argument, names, outer)?;
                self.value(body, inner)
            }
            Value::Domain => {
                let (id, _) = self.events(argument, Kind::Relation, names)?;
                Ok(Value::Events(self.add(Node::Domain(id)), Kind::Set))
            }
            _ => Err(error(&function.at, "this is not a function")),
        }
    }

    fn unary(&mut self, op: Unary, operand: &'a Expression, names: Names) -> Compiled<Value<'a>> {
        let wanted = match op {
            Unary::Complement => Kind::Either,
            Unary::Identity => Kind::Set,
            _ => Kind::Relation,
        };
        let (id, kind) = self.events(operand, wanted, names)?;
        let identity = self.add(Node::Primitive(Primitive::Identity));
        let result = match op {
            Unary::Complement if kind == Kind::Set => {
                return Ok(Value::Events(self.join(Binary::Difference, identity, id), kind));
            }
            Unary::Complement => {
                let everything = self.join(Binary::Product, identity, identity);
                self.join(Binary::Difference, everything, id)
            }
            Unary::Identity => id,
            Unary::Inverse => self.add(Node::Inverse(id)),
            Unary::Optional => self.join(Binary::Union, identity, id),
            Unary::Plus => self.add(Node::Closure(id)),
            Unary::Star => {
                let closure = self.add(Node::Closure(id));
                self.join(Binary::Union, identity, closure)
            }
        };
        Ok(Value::Events(result, Kind::Relation))
    }

    fn chain(
        &mut self,
        op: Binary,
        operands: &'a [Expression],
        names: Names,
    ) -> Compiled<Value<'a>> {
        let wanted = match op {
            Binary::Sequence => Kind::Relation,
            Binary::Product if operands.len() > 2 => {
                return Err(error(&operands[2].at, "a product has two operands"));
            }
            Binary::Product => Kind::Set,
            _ => Kind::Either,
        };
        let (mut id, mut kind) = self.events(&operands[0], wanted, names)?;
        for operand in &operands[1..] {
            let next;
            (next, kind) = self.events(operand, kind, names)?;
            id = self.join(op, id, next);
        }
        Ok(Value::Events(id, if op == Binary::Product { Kind::Relation } else { kind }))
    }
}

fn too_deep(at: &Excerpt) -> InputError {
    error(at, format!("this is built from definitions more than {MAX_DEPTH} deep"))
}
